# shellcheck shell=bash
# Sourced by ./run, tests/run, .ci/run and the scripts beside it. Each function does only what is missing, and speaks on
# standard error.
# set_up leaves the build folder in $build.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/halfwise
# shellcheck source=installer/choose-pytorch.sh
source "$(dirname "${BASH_SOURCE[0]}")/choose-pytorch.sh"

debian_packages=(
    g++ cmake ninja-build ccache pkgconf python3 python3-venv ca-certificates
    libhdf5-dev liblzf-dev nlohmann-json3-dev libzip-dev zlib1g-dev libcli11-dev libfmt-dev libhwy-dev
    libprotozero-dev libpcre2-dev
)
window_packages=(qt6-base-dev qt6-qpa-plugins libqcustomplot-dev libgraphviz-dev libgl-dev fonts-dejavu-core)
cmake_options=()

say() { printf 'halfwise: %s\n' "$*" >&2; }

fail() {
    say "$@"
    exit 3
}

# Makes other set-ups of this user wait until this shell execs or ends.
take_turn() {
    mkdir -p "$cache" || fail "The cache folder $cache cannot be made. Set XDG_CACHE_HOME to a folder of yours."
    exec 9>"$cache/setup.lock"
    flock --nonblock 9 || { say "Waiting for another set-up to finish." && flock 9; }
}

end_turn() { exec 9>&-; }

install_debian_packages() {
    # Elsewhere the user provides the libraries, and CMake names any that is missing.
    command -v dpkg-query >/dev/null || return 0
    local installed package missing=() as_root=() sizes
    installed=$(dpkg-query --show --showformat='${db:Status-Abbrev}${Package}\n' "$@" 2>/dev/null || true)
    for package in "$@"; do
        [[ $'\n'$installed$'\n' == *$'\n'?"i $package"$'\n'* ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    say "These Debian packages are missing: ${missing[*]}"
    if ((EUID != 0)); then
        command -v sudo >/dev/null || fail "Ask an administrator to run: apt-get install ${missing[*]}"
        say "apt needs root, so sudo may ask for your password. Nothing else runs as root."
        as_root=(sudo)
    fi
    "${as_root[@]}" apt-get update -qq >&2 </dev/null || say "The package lists could not be refreshed; trying the old ones."
    sizes=$(LC_ALL=C apt-get install --no-install-recommends --print-uris --yes "${missing[@]}" |
        sed -n 's/^Need to get \(.*\) of archives.*/\1 to download,/p; s/^After this operation, \(.*\) of additional.*/\1 on disk/p' |
        paste -sd' ') || fail "apt cannot find them. Halfwise is set up for Debian 12."
    say "Installing them with their dependencies: $sizes."
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install --no-install-recommends --yes "${missing[@]}" \
        >&2 </dev/null || fail "apt could not install them. Mend what it says above, and run this again."
}

# Installs a build such as 2.14.1+cu126 into a virtual environment. Only PyTorch's own index has it, which uv knows.
install_from_pytorch_index() {
    local environment=$1 version=$2 status=0
    "$environment/bin/python" -m pip install --no-cache-dir --disable-pip-version-check uv==0.14.0 >&2 </dev/null &&
        "$environment/bin/python" -m uv pip install --python "$environment/bin/python" --system-certs \
            --cache-dir "$environment/downloads" --torch-backend "${version#*+}" "torch==$version" torchvision \
            >&2 </dev/null || status=$?
    rm -rf "$environment/downloads"
    ((status == 0)) || fail "PyTorch $version was not installed. Check the free space in $cache and the way to PyTorch's" \
        "own package index, and run this again. Or set HALFWISE_TORCH=${version%+*} for the build that pip has."
}

# Installs a requirements file, whose first line gives its size, into a virtual environment.
install_python_packages() {
    local environment=$1 requirements=$2 python=python3 special_build
    local stamp=$environment/halfwise-requirements.txt
    [[ -x $environment/bin/python ]] && cmp --silent "$requirements" "$stamp" && return 0

    say "Installing into $environment: $(grep -v '^#' "$requirements" | paste -sd' ')"
    say "$(sed -n '1s/^# //p' "$requirements")"
    [[ $environment != "$cache"/venv* ]] || say "To use a PyTorch that you already have, stop this and set HALFWISE_PYTHON to its Python."
    [[ ! -x /usr/bin/python3 ]] || python=/usr/bin/python3
    [[ -x $environment/bin/python && -x $environment/bin/pip ]] || "$python" -m venv "$environment" >&2 ||
        fail "$python cannot make a virtual environment."
    special_build=$(sed -n 's/^torch==\(.*+.*\)/\1/p' "$requirements")
    [[ -z $special_build ]] || install_from_pytorch_index "$environment" "$special_build"
    "$environment/bin/python" -m pip install --no-cache-dir --disable-pip-version-check --requirement "$requirements" \
        >&2 </dev/null || fail "pip failed. Check the network and the free space in $cache, and run this again."
    cp "$requirements" "$stamp"
}

# The tests start an sshd of their own. Installing its package would also start one for the whole machine, so it is only
# unpacked, except for root, whose sshd needs the account that the package makes.
provide_sshd() {
    local folder=$cache/sshd
    PATH=$PATH:/usr/sbin:$folder/usr/sbin
    install_debian_packages openssh-client libwrap0
    ! command -v sshd >/dev/null && command -v dpkg-deb >/dev/null || return 0
    if ((EUID == 0)); then
        install_debian_packages openssh-server
        return
    fi
    say "Unpacking openssh-server into $folder: about 2 MB."
    (mkdir -p "$folder" && cd "$folder" && apt-get download -qq openssh-server >&2 && dpkg-deb --extract ./*.deb . && rm ./*.deb) ||
        fail "openssh-server could not be fetched. Run 'apt-get update', and then this again."
}

# provide_pytorch REQUIREMENTS [RELEASE] installs the requirements with the PyTorch that suits this machine, and sets
# $pytorch and $python. Each build has its own environment, because the libraries of CUDA 12 and 13 share file names.
provide_pytorch() {
    local requirements=$1 release=${2:-} environment=$cache/venv reason last='' last_reason=''
    choose_pytorch "$release"
    [[ ! -f $cache/pytorch.txt ]] || { read -r last && read -r _ && read -r last_reason; } <"$cache/pytorch.txt" || true
    # A cluster's login node, or a driver that waits for a restart, shows no GPU and keeps the last build for CUDA 12.
    if [[ -z $reason && $last == "${release:-${last%+*}}"+* && $last_reason != *HALFWISE_TORCH* ]]; then
        pytorch=$last reason=$last_reason
    fi
    [[ -z $reason || (-z $release && $reason == "$last_reason") ]] || say "$reason"

    if [[ $pytorch != "$default_pytorch" ]]; then
        environment+=-${pytorch/+/-}
        sed "s/^torch==.*/torch==$pytorch/; s/^torchvision==.*/torchvision/" "$requirements" >"$environment.txt"
        requirements=$environment.txt
    fi
    install_python_packages "$environment" "$requirements"
    python=$environment/bin/python
    printf '%s\n' "$pytorch" "$python" "$reason" >"$cache/pytorch.txt" # launcher.sh reads the second line
}

# Sets $python, and $build: each PyTorch gets a build folder of its own.
choose_python() {
    if [[ -z ${HALFWISE_PYTHON:-} ]]; then
        provide_pytorch "$root/installer/requirements.txt"
        build=$root/build/release
        [[ $pytorch == "$default_pytorch" ]] || build=$root/build/torch-${pytorch/+/-}
        return
    fi
    python=$HALFWISE_PYTHON
    [[ ! -d $python ]] || python+=/bin/python
    python=$(command -v "$python") || fail "'$HALFWISE_PYTHON' is no program and no environment. Name a Python that has PyTorch."
    # A virtual environment's python is a link that must not be followed.
    python=$(realpath --no-symlinks "$python")
    build=$root/build/python-$(printf %s "$python" | sha256sum | cut -c1-8)
}

build_targets() {
    if [[ ! -f $build/build.ninja ]] || ! grep --quiet --line-regexp --fixed-strings "HALFWISE_PYTHON:FILEPATH=$python" "$build/CMakeCache.txt"; then
        say "Configuring in $build."
        cmake -S "$root" -B "$build" --preset release -DHALFWISE_PYTHON:FILEPATH="$python" "${cmake_options[@]}" \
            --log-level=WARNING >&2 </dev/null ||
            { rm -f "$build/build.ninja" && fail "CMake failed. Mend what it says above, and run this again."; }
    fi
    [[ $(ninja -C "$build" -n "$@" 2>&1) != *"no work to do"* ]] || return 0

    # A file that includes PyTorch's headers needs about a gigabyte to compile.
    local jobs gigabytes
    jobs=$(nproc)
    gigabytes=$(awk '/^MemAvailable/ { print int($2 / 1200000) + 1 }' /proc/meminfo)
    ((gigabytes >= jobs)) || jobs=$gigabytes
    say "Building. The first time takes some minutes."
    ninja -C "$build" -j "$jobs" "$@" >&2 </dev/null || fail "The build failed; the compiler's message is above."
}

set_up() {
    take_turn
    install_debian_packages "${debian_packages[@]}" "${window_packages[@]}"
    choose_python
    build_targets "$@"
    end_turn
}
