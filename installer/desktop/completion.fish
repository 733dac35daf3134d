function __halfwise_choices
    set -l words (commandline --current-process --cut-at-cursor --tokenize)
    set -l word (commandline --current-token --cut-at-cursor)
    set -l program (realpath -- (command --search -- $words[1]) 2>/dev/null)
    test -x "$program-choices"; and $program-choices $program $words[2..] "$word"
end

# With no choice, fish offers files.
complete --command halfwise --condition '__halfwise_choices | string length --quiet' --no-files --arguments '(__halfwise_choices)'
