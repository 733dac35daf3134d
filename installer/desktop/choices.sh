#!/bin/sh
# choices.sh PROGRAM WORD...: what the last word may become, a line each, for the completion of every shell.
# Commands and options come from the program's own --help. With no choice, the shell offers files.

program=$1 first=$2 before='' word=''
shift
for next; do before=$word word=$next; done

commands=$("$program" --help | sed -n '/^Subcommands:/,/^$/s/^  \([a-z]*\) .*/\1/p')
asked=''
[ $# -gt 1 ] && asked=$(echo "$commands" | grep --line-regexp --fixed-strings -- "$first")

case $before in
    --preset) choices='fp16 bf16 norms-fp32 fp16,norms-fp32 bf16,norms-fp32' ;;
    --autocast) choices='fp16 bf16 none' ;;
    --target) choices='fp16 bf16' ;;
    --reference) choices='fp32 fp64 none' ;;
    --device) choices='auto cpu cuda' ;;
    --optimizer) choices='sgd adamw' ;;
    --loss-scale) choices='none dynamic' ;;
    *)
        choices=''
        [ $# -gt 1 ] || choices=$commands
        if [ "${word#-}" != "$word" ]; then
            choices=$("$program" ${asked:+"$asked"} --help | grep -oE '^  (-[a-z],)?--[a-z-]+' | grep -oE -- '--[a-z-]+')
        fi
        ;;
esac
for choice in $choices; do
    case $choice in "$word"*) echo "$choice" ;; esac
done
