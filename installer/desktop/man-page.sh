#!/bin/sh
# man-page.sh HALFWISE: prints the manual page, whose commands and options are those of the program's own --help.
set -eu
halfwise=$1

as_is() {
    echo .nf
    "$halfwise" "$@" --help | sed -e '/^Exit status/d' -e 's/\\/\\e/g' -e 's/-/\\-/g' -e "s/'/\\\\(aq/g" -e 's/^/\\\&/'
    echo .fi
}

cat <<TEXT
.TH HALFWISE 1 "" "$("$halfwise" --version)" "User Commands"
.SH NAME
halfwise \\- see where a PyTorch model breaks in low precision
.SH DESCRIPTION
TEXT
as_is
echo .SH COMMANDS
for name in $("$halfwise" --help | sed -n '/^Subcommands:/,/^$/s/^  \([a-z]*\) .*/\1/p'); do
    echo ".SS $name"
    as_is "$name"
done
cat <<'TEXT'
.SH EXIT STATUS
0 done, 1 the plan is unsafe, 2 bad input or usage, 3 the engine or the system failed, 130 interrupted.
.SH ENVIRONMENT
.TP
.B HALFWISE_PYTHON
A Python that has the engine's release of PyTorch.
.TP
.B HALFWISE_MEMORY
How much the engine keeps between runs, such as 8GB.
.TP
.B HALFWISE_CACHE_SIZE
The limit of the cache, by default 10GB.
.TP
.B NO_COLOR
Turns colour off.
.SH FILES
.TP
.I ~/.cache/halfwise
PyTorch and the captures of models. \fBhalfwise cache\fR lists and clears the captures.
.TP
.I /usr/share/doc/halfwise
The manual.
TEXT
