# shellcheck shell=bash
# Sourced by setup.sh. It has the set-up's messages, its locks, and the ending of its processes.

reports_to_parent=''

say() { printf 'halfwise: %s\n' "$*" >&2; }

fail() {
    if [[ -n $reports_to_parent ]]; then printf 'halfwise-failure %s\n' "${*//$'\n'/ }" >&2; else say "$@"; fi
    exit 3
}

# report THOUSANDTHS STAGE tells the parent program how far the set-up is. -1 stands for an unknown share.
report() { [[ -z $reports_to_parent ]] || printf 'halfwise-progress %s %s\n' "$1" "$2" >&2; }

# Puts this script under the control of the program that has started it, through app/process/SetUp.cpp. That program
# reads the lines of `report` and `fail`. The script ends when its input closes: on a cancellation, or a crash.
serve_parent() {
    local input
    reports_to_parent=1
    trap end_descendants EXIT
    exec {input}<&0 </dev/null
    { read -r -u "$input" _ || kill $$; } 2>/dev/null &
}

# Waits for a lock file, and sets $lock to the descriptor that holds it until it is closed.
take_lock() {
    try_lock "$1" && return
    say "Waiting for another set-up to finish."
    report -1 "Waiting for another set-up to finish"
    flock "$lock"
}

try_lock() {
    [[ -d ${1%/*} ]] || mkdir -p "${1%/*}" ||
        fail "The folder ${1%/*} cannot be made. Check its permissions. XDG_CACHE_HOME moves the cache."
    exec {lock}>"$1" || fail "$1 cannot be written. Check its permissions."
    flock --nonblock "$lock"
}

is_running() {
    local status
    { read -r status <"/proc/$1/stat"; } 2>/dev/null && [[ ${status##*) } != Z* ]]
}

# Adds the descendants of a process to $family, parents first.
add_descendants() {
    local file child children
    for file in "/proc/$1"/task/*/children; do
        children=()
        { read -r -a children <"$file"; } 2>/dev/null || true
        for child in "${children[@]}"; do
            family+=("$child")
            add_descendants "$child"
        done
    done
}

# Ends the processes in $family, and waits for them. apt first finishes what it is installing.
end_family() {
    local member
    ((${#family[@]})) || return 0
    kill "${family[@]}" 2>/dev/null || true
    for member in "${family[@]}"; do
        while is_running "$member"; do sleep 0.05 || true; done 2>/dev/null
    done
}

end_descendants() {
    local family=()
    trap '' HUP INT TERM
    add_descendants "$BASHPID"
    end_family
}
