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
        ((round != 10)) || [[ -n $reports_to_parent ]] || say "Waiting for the Python packages."
        if ((round % 10 == 0)) && [[ -n $reports_to_parent ]]; then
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
