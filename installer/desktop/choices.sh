#!/bin/sh
# choices.sh PROGRAM WORD...: what the last word may become, a line each, for the completion of every shell.
# Commands, options and values come from the program's own --help. With no choice, the shell offers files.

program=$1 first=$2 before='' word=''
shift
for next; do before=$word word=$next; done

commands=$("$program" --help | sed -n '/^Subcommands:/,/^$/s/^  \([a-z]*\) .*/\1/p')
asked=''
[ $# -gt 1 ] && asked=$(echo "$commands" | grep --line-regexp --fixed-strings -- "$first")

help=$("$program" ${asked:+"$asked"} --help)
case $before in
    --preset) choices='fp16 bf16 norms-fp32 fp16,norms-fp32 bf16,norms-fp32' ;;
    # The help lists an option's values as "a|b|N", in which capitals are placeholders.
    --*) choices=$(echo "$help" | awk -v option="$before" '$1 == option && $2 ~ /[|]/ { print $2 }' | tr '|' '\n' | grep -v '[A-Z]') ;;
    *) choices='' ;;
esac
if [ -z "$choices" ] && [ "${word#-}" != "$word" ]; then
    choices=$(echo "$help" | grep -oE '^  (-[a-z],)?--[a-z-]+' | grep -oE -- '--[a-z-]+')
elif [ $# -le 1 ]; then
    choices=$commands
fi
for choice in $choices; do
    case $choice in "$word"*) echo "$choice" ;; esac
done
