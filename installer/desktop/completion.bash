# shellcheck shell=bash

_halfwise() {
    local program
    program=$(readlink -f "$(type -P -- "${COMP_WORDS[0]}")")
    [[ -x $program-choices ]] || return
    mapfile -t COMPREPLY < <("$program-choices" "$program" "${COMP_WORDS[@]:1:COMP_CWORD}")
}

complete -o default -F _halfwise halfwise
