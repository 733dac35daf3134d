#compdef halfwise

local program=${words[1]:c:A}
local -a choices
[[ -x $program-choices ]] && choices=(${(f)"$($program-choices $program "${(@)words[2,CURRENT-1]}" "$PREFIX")"})
compadd -a choices || _files
