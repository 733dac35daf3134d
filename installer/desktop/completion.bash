# shellcheck shell=bash
# Commands and options come from the program's own --help. Anything else is a file.

_halfwise() {
    local word=${COMP_WORDS[COMP_CWORD]} program=${COMP_WORDS[0]} choices='' commands asked=()
    commands=$("$program" --help | sed -n '/^Subcommands:/,/^$/s/^  \([a-z]*\) .*/\1/p')
    if ((COMP_CWORD > 1)) && grep --quiet --line-regexp --fixed-strings -- "${COMP_WORDS[1]}" <<<"$commands"; then
        asked=("${COMP_WORDS[1]}")
    fi
    case ${COMP_WORDS[COMP_CWORD - 1]} in
        --preset) choices='fp16 bf16 norms-fp32 fp16,norms-fp32 bf16,norms-fp32' ;;
        --autocast) choices='fp16 bf16 none' ;;
        --target) choices='fp16 bf16' ;;
        --reference) choices='fp32 fp64 none' ;;
        --device) choices='auto cpu cuda' ;;
        --optimizer) choices='sgd adamw' ;;
        --loss-scale) choices='none dynamic' ;;
        *)
            if [[ $word == -* ]]; then
                choices=$("$program" "${asked[@]}" --help | grep -oE '^  (-[a-z],)?--[a-z-]+' | grep -oE -- '--[a-z-]+')
            elif ((COMP_CWORD == 1)); then
                choices=$commands
            fi
            ;;
    esac
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _halfwise halfwise
