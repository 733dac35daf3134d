# shellcheck shell=bash disable=SC2154 # it shares its variables with the other files of the set-up
# Sourced by setup.sh. It builds Halfwise in parts, each when it is first needed.
#
# For each part that is missing or out of date, the build's folder "pending" has a file of that name. The file holds the
# command that provides the part, and app/process/SetUp.cpp runs that command before a program uses the part.

declare -A targets_of=([window]=halfwise-gui [probe]=probe [engine]='halfwise-engine examples')

has_environment() { [[ -z $environment ]] || has_python_packages "$environment" "$requirements"; }

# Succeeds if CMake's cache has each of these lines.
is_configured() {
    local line
    [[ -f $build/build.ninja && -f $build/CMakeCache.txt ]] || return 1
    for line in "$@"; do
        grep --quiet --line-regexp --fixed-strings "$line" "$build/CMakeCache.txt" || return 1
    done
}

# With build.ninja as its manifest, ninja would look for new source files first, which a dry run cannot do.
run_ninja() { (cd "$build" && exec ninja -f as-configured.ninja "$@" </dev/null); }

is_built() { [[ $(run_ninja -n "$@" 2>&1) == *"no work to do"* ]]; }

# configure SETTING... brings the build's files up to date, with these lines in CMake's cache. A new build starts with
# everything optional off. Turning something on later changes no flag of what is built already.
configure() {
    local words
    [[ -f $build/as-configured.ninja ]] || { mkdir -p "$build" && echo 'include build.ninja' >"$build/as-configured.ninja"; }
    if is_configured "$@"; then
        words=$(run_ninja build.ninja 2>&1) && return
    elif is_configured; then
        words=$(cmake -S "$root" -B "$build" "${@/#/-D}" --log-level=WARNING 2>&1 </dev/null) && show_warnings "$words" && return
    else
        say "Configuring in $build."
        words=$(cmake -S "$root" -B "$build" --fresh --preset release -D{HALFWISE_{GUI,CUDA},BUILD_TESTING}:BOOL=OFF \
            "${@/#/-D}" --log-level=WARNING 2>&1 </dev/null) && show_warnings "$words" && return
    fi
    rm -f "$build/build.ninja"
    printf '%s\n' "$words" >&2
    fail "CMake failed: $(sed -n '/^CMake Error/,/^$/p' <<<"$words" | head -n 4 | tr -s ' \n' ' ')"
}

# show_warnings OUTPUT prints CMake's output if it has a warning.
show_warnings() { [[ $1 != *"CMake Warning"* ]] || printf '%s\n' "$1" >&2; }

wants() { [[ " $parts " == *" $1 "* ]]; }

# Configures the build for $parts. What it had before stays on, unless its packages have gone.
configure_parts() {
    local settings=() with_python=HALFWISE_PYTHON:FILEPATH=$python
    if wants window; then
        settings+=(HALFWISE_GUI:BOOL=ON)
    elif ! has_debian_packages "${window_packages[@]}"; then
        settings+=(HALFWISE_GUI:BOOL=OFF)
    fi
    ! wants tests || settings+=(BUILD_TESTING:BOOL=ON)
    ! wants probe || is_configured "$with_python" || settings+=(HALFWISE_CUDA:BOOL=ON)
    if { wants engine || is_configured "$with_python"; } && { [[ -z $environment ]] || has_pytorch "$environment" "$requirements"; }; then
        settings+=("$with_python")
    else
        settings+=(HALFWISE_PYTHON:FILEPATH=)
    fi
    configure "${settings[@]}"
}

# compile FROM TO TARGET... builds the targets. Its progress goes from FROM to TO thousandths.
compile() {
    local from=$1 to=$2 jobs gigabytes line
    shift 2
    # The largest units need about two gigabytes to compile.
    jobs=$(nproc)
    gigabytes=$(awk '/^MemAvailable/ { print int($2 / 2000000) + 1 }' /proc/meminfo)
    ((gigabytes >= jobs)) || jobs=$gigabytes
    if [[ -z $reports_to_parent ]]; then
        run_ninja -j "$jobs" "$@" >&2 || fail "The build failed; the compiler's message is above."
        return
    fi
    report "$from" "Compiling the ${parts%% *}"
    NINJA_STATUS='[%f/%t] ' run_ninja -j "$jobs" "$@" 2>&1 | while IFS= read -r line; do
        if [[ $line =~ ^\[([0-9]+)/([0-9]+)\]\  ]]; then
            report $((from + (to - from) * BASH_REMATCH[1] / BASH_REMATCH[2])) "Compiling the ${parts%% *}"
        elif [[ $line != 'ninja: no work to do.' ]]; then
            printf '%s\n' "$line" >&2
        fi
    done || fail "The ${parts%% *} could not be built. The compiler's message is in the terminal that started Halfwise."
}

# Brings the folder "pending" up to date. The command in each file does not depend on the environment of its caller.
# shellcheck disable=SC2086,SC2068 # a part has several targets
note_pending_parts() {
    local part
    if has_environment && is_built ${targets_of[@]}; then
        [[ ! -d $build/pending ]] || rm -rf "$build/pending"
        return
    fi
    mkdir -p "$build/pending"
    for part in "${!targets_of[@]}"; do
        if { [[ $part != engine ]] || has_environment; } && is_built ${targets_of[$part]}; then
            rm -f "$build/pending/$part"
            continue
        fi
        printf '%s\0' /usr/bin/env "XDG_CACHE_HOME=${cache%/*}" "HALFWISE_PYTHON=${HALFWISE_PYTHON:+$python}" \
            "HALFWISE_TORCH=${HALFWISE_TORCH:-}" "$root/installer/provide" "$build" "$part" >"$build/pending/.$$"
        mv "$build/pending/.$$" "$build/pending/$part"
    done
}

# Builds what needs no PyTorch while that downloads, and the engine's library while the other packages do.
compile_while_downloading() {
    local early=(halfwise probe halfwise_search)
    ! wants window || early+=(halfwise-gui)
    compile 0 100 "${early[@]}"
    await_download 100 500 has_pytorch
    configure_parts
    compile 200 600 halfwise_engine
    await_download 500 900
}

# set_up PARTS [TARGET...] installs and builds the command line, the parts and any further targets. It sets $python, and
# $build to the folder. PARTS is a list of "window", "probe", "engine" and "tests", which has them all. With "prefetch",
# PyTorch downloads for as long as the parts compile.
set_up() {
    local parts=$1 targets=(halfwise "${@:2}") packages=("${debian_packages[@]}") part lock download='' from=0
    ! wants tests || parts+=' window engine'
    ! wants engine || parts+=' probe'
    for part in $parts; do
        read -r -a targets <<<"${targets[*]} ${targets_of[$part]:-}"
    done
    # The window sets the engine up by itself, where sudo cannot ask for a password.
    ! wants window || packages+=("${window_packages[@]}" "${engine_packages[@]}")
    choose_python
    ! wants engine || [[ -z $environment ]] || packages+=("${engine_packages[@]}")

    if ! try_lock "$build.lock"; then
        exec {lock}>&-
        # The command line need not wait while a window sets the engine up.
        [[ -n $parts ]] || ! is_built "${targets[@]}" || { note_pending_parts && return; }
        take_lock "$build.lock"
    fi
    trap end_descendants EXIT
    install_debian_packages "${packages[@]}"
    if has_environment; then
        record_choice
    elif wants engine; then
        record_choice
        start_download
    fi
    configure_parts
    note_pending_parts
    # Another machine may start the engine directly, and must not get one that is out of date.
    [[ ! -e $build/pending/engine ]] || is_built halfwise-engine || rm -f "$build/bin/halfwise-engine"

    if [[ -n $download ]] || ! is_built "${targets[@]}"; then
        part=${parts%% *}
        say "Building the ${part:-command line}. The first time takes a few minutes."
        if [[ -n $download ]]; then
            compile_while_downloading
            from=900
        elif wants prefetch && ! has_environment; then
            start_prefetch
        fi
        compile "$from" 1000 "${targets[@]}"
        ! wants prefetch || [[ -z $download ]] || stop_download
        note_pending_parts
    fi
    exec {lock}>&-
}
