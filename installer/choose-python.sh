# shellcheck shell=bash disable=SC2034,SC2154 # it shares its variables with the other files of the set-up
# Sourced by setup.sh. It chooses the Python that has PyTorch: the user's own, or an environment in the cache.

# choose_environment REQUIREMENTS [RELEASE] picks the PyTorch that suits this machine, and installs nothing. It sets
# $pytorch, $environment, $requirements and $python, and $reason and $is_news for `record_choice`. Each build has its
# own environment, because the libraries of CUDA 12 and 13 share file names.
choose_environment() {
    local release=${2:-} last='' last_reason=''
    requirements=$1 environment=$cache/venv is_news=''
    choose_pytorch "$release"
    [[ ! -f $cache/pytorch.txt ]] || { read -r last && read -r _ && read -r last_reason; } <"$cache/pytorch.txt" || true
    # A cluster's login node, or a driver that waits for a restart, shows no GPU and keeps the last build for CUDA 12.
    if [[ -z $reason && $last == "${release:-${last%+*}}"+* && $last_reason != *HALFWISE_TORCH* ]]; then
        pytorch=$last reason=$last_reason
    fi
    [[ -z $release && $pytorch == "$last" && $reason == "$last_reason" ]] || is_news=1

    if [[ $pytorch != "$default_pytorch" ]]; then
        environment+=-${pytorch/+/-}
        mkdir -p "$cache"
        sed "s/^torch==.*/torch==$pytorch/; s/^torchvision==.*/torchvision/" "$requirements" >"$environment.$$"
        requirements=$environment.txt
        mv "$environment.$$" "$requirements"
    fi
    python=$environment/bin/python
}

# Explains a new choice of PyTorch, and keeps it for the next set-up. launcher.sh reads the second line.
record_choice() {
    [[ -n $is_news ]] || return 0
    [[ -z $reason ]] || say "$reason"
    mkdir -p "$cache" || fail "The cache folder $cache cannot be made. Set XDG_CACHE_HOME to a folder of yours."
    printf '%s\n' "$pytorch" "$python" "$reason" >"$cache/pytorch.txt"
}

# Sets $python, and $build: each PyTorch gets a build folder of its own. $environment is empty for a user's own Python.
choose_python() {
    if [[ -z ${HALFWISE_PYTHON:-} ]]; then
        choose_environment "$root/installer/requirements.txt"
        build=$root/build/release
        [[ $pytorch == "$default_pytorch" ]] || build=$root/build/torch-${pytorch/+/-}
        return
    fi
    python=$HALFWISE_PYTHON environment='' is_news=''
    [[ ! -d $python ]] || python+=/bin/python
    python=$(command -v "$python") || fail "'$HALFWISE_PYTHON' is no program and no environment. Name a Python that has PyTorch."
    # A virtual environment's python is a link that must not be followed.
    python=$(realpath --no-symlinks "$python")
    build=$root/build/python-$(printf %s "$python" | sha256sum | cut -c1-8)
}

# Chooses $python as `choose_python` does, and installs its packages.
provide_python() {
    choose_python
    record_choice
    [[ -z $environment ]] || install_python_packages "$environment" "$requirements"
}
