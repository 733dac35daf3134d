# shellcheck shell=bash disable=SC2030,SC2031,SC2034,SC2154 # it shares its variables with the other files of the set-up
# Sourced by setup.sh. It installs Python packages into virtual environments in the cache, with uv.
#
# An environment holds a copy of the requirements that it has in full. While it is being installed it holds the file
# halfwise-unfinished, which names the build of PyTorch once that package is there.

uv_requirement=uv==0.14.0

# has_python_packages ENVIRONMENT REQUIREMENTS
has_python_packages() {
    [[ -x $1/bin/python && ! -e $1/halfwise-unfinished ]] && cmp --silent "$2" "$1/halfwise-requirements.txt"
}

# has_pytorch ENVIRONMENT REQUIREMENTS succeeds once PyTorch's headers are there to compile against.
has_pytorch() {
    has_python_packages "$@" || grep --quiet --line-regexp --fixed-strings --file "$1/halfwise-unfinished" "$2" 2>/dev/null
}

# uv reads none of pip's settings. This exports those of the Python $1 under uv's names, unless the user has set these,
# and adds to $uv_options.
adopt_pip_settings() {
    local -A pip=()
    local settings section key value link links=''
    settings=$("$1" -m pip config list 2>/dev/null </dev/null) || return 0
    for section in global install :env:; do # in rising precedence
        while IFS='=' read -r key value; do
            value=${value#[\'\"]} value=${value%[\'\"]} value=${value//\\n/ }
            [[ $key != "$section".* ]] || pip[${key#*.}]=${value# }
        done <<<"$settings"
    done
    for link in ${pip[find-links]:-}; do # pip passes over a missing folder, and uv does not
        [[ $link == *://* || -e $link ]] || continue
        links+=${links:+,}$link
    done
    for value in "UV_DEFAULT_INDEX=${pip[index-url]:-}" "UV_INDEX=${pip[extra-index-url]:-}" "UV_FIND_LINKS=$links" \
        UV_INDEX_STRATEGY=unsafe-best-match "UV_INSECURE_HOST=${pip[trusted-host]:-}" "UV_CONSTRAINT=${pip[constraint]:-}" \
        "SSL_CERT_FILE=${pip[cert]:-${REQUESTS_CA_BUNDLE:-}}" "SSL_CLIENT_CERT=${pip[client-cert]:-}" "ALL_PROXY=${pip[proxy]:-}"; do
        key=${value%%=*}
        [[ -n ${!key:-} || $value == "$key=" ]] || export "${value?}"
    done
    value=${pip[timeout]:-${pip[default-timeout]:-}}
    [[ -z $value ]] || export UV_HTTP_TIMEOUT=${UV_HTTP_TIMEOUT:-${value%.*}}
    value=${pip[no-index]:-}
    [[ ! ${value,,} =~ ^(1|y|yes|t|true|on)$ ]] || uv_options+=(--no-index)
}

# Runs an installer, and fails with its words and $advice.
run_installer() {
    local words
    words=$("$@" 2>&1 </dev/null) ||
        fail "The Python packages were not installed. $advice The installer said: $(tail -n 4 <<<"$words" | tr -s ' \n' ' ')"
}

# install_python_packages ENVIRONMENT REQUIREMENTS, whose first line gives their size. PyTorch's own package comes first,
# so that the engine can compile while the rest downloads. An attempt keeps its finished downloads for the next.
install_python_packages() (
    environment=$1 requirements=$2 python=$1/bin/python
    ! has_python_packages "$@" || exit 0
    take_lock "$environment.lock"
    ! has_python_packages "$@" || exit 0

    say "Installing into $environment: $(grep -v '^#' "$requirements" | paste -sd' ')"
    say "$(sed -n '1s/^# //p' "$requirements")"
    [[ $environment != "$cache"/venv* ]] || say "To use a PyTorch that you already have, stop this and set HALFWISE_PYTHON to its Python."
    if [[ ! -x $python || ! -x $environment/bin/pip ]]; then
        maker=python3
        [[ ! -x /usr/bin/python3 ]] || maker=/usr/bin/python3
        "$maker" -m venv --clear "$environment" >&2 || fail "$maker cannot make a virtual environment in $environment."
    fi
    touch "$environment/halfwise-unfinished"
    # An installer writes INSTALLER after a package's files, but takes the package for installed without it.
    for package in "$environment"/lib/python*/site-packages/*.dist-info; do
        [[ -f $package/INSTALLER ]] || rm -rf "$package"
    done

    advice="Check the network and the free space in $cache, and try again."
    run_installer "$python" -m pip install --quiet --no-cache-dir --disable-pip-version-check "$uv_requirement"
    # With few downloads at a time, one that is stopped has finished most of what it began.
    export UV_CONCURRENT_DOWNLOADS=${UV_CONCURRENT_DOWNLOADS:-6}
    uv_options=(--quiet --no-config --system-certs --python "$python" --cache-dir "$environment/downloads")
    adopt_pip_settings "$python"
    pin=$(grep '^torch==' "$requirements" || true)
    if [[ $pin == *+* ]]; then # only PyTorch's own index has such a build, and uv knows where that is
        uv_options+=(--torch-backend "${pin#*+}")
        release=${pin#*==}
        advice+=" This build comes from PyTorch's own package index; HALFWISE_TORCH=${release%+*} takes the one that pip has."
    fi
    if [[ -n $pin ]] && ! has_pytorch "$@"; then
        : >"$environment/halfwise-unfinished"
        run_installer "$python" -m uv pip install "${uv_options[@]}" --no-deps "$pin"
        echo "$pin" >"$environment/halfwise-unfinished"
    fi
    run_installer "$python" -m uv pip install "${uv_options[@]}" --compile-bytecode --requirements "$requirements"
    rm -rf "$environment/downloads"
    cp "$requirements" "$environment/halfwise-requirements.txt"
    rm "$environment/halfwise-unfinished"
)

# Begins to install $requirements into $environment, and sets $download to the process that does it.
start_download() {
    install_python_packages "$environment" "$requirements" &
    download=$!
}

# Like `start_download`, at a low priority and with no failure: whatever needs the packages tries again, and says why.
start_prefetch() {
    record_choice
    (
        renice -n 10 -p "$BASHPID" >/dev/null || true
        # shellcheck disable=SC2317 # the installation calls it
        fail() { exit 3; }
        install_python_packages "$environment" "$requirements"
    ) &
    download=$!
}

stop_download() {
    local family=("$download")
    add_descendants "$download"
    end_family
    download=''
}

# await_download FROM TO [TEST] waits until the download has ended, or until TEST holds for its environment. Its progress,
# by the bytes on the disk, goes from FROM to TO thousandths.
await_download() {
    local from=$1 to=$2 test=${3:-false} expected megabytes round
    expected=$(awk 'NR == 1 && match($0, /[0-9.]+ GB on disk/) { print substr($0, RSTART, RLENGTH) * 1000 }' "$requirements")
    for ((round = 0; ; ++round)); do
        ! "$test" "$environment" "$requirements" || return 0
        is_running "$download" || break
        ((round != 10)) || [[ -n $is_driven ]] || say "Waiting for the Python packages."
        if ((round % 10 == 0)) && [[ -n $is_driven ]]; then
            read -r megabytes _ < <(du --summarize --block-size=MB "$environment" 2>/dev/null || echo 0)
            megabytes=${megabytes%MB}
            ((megabytes < expected)) || megabytes=$expected
            report $((from + (to - from) * megabytes / expected)) \
                "Installing PyTorch: $((megabytes / 1000)).$((megabytes / 100 % 10)) of $((expected / 1000)).$((expected / 100 % 10)) GB"
        fi
        sleep 0.2
    done
    wait "$download" || exit # it has said why
}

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
