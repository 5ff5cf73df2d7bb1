#compdef perch
# Completes perch in zsh. The words come from `perch complete`.

local -a lines
lines=(${(f)"$(${(Q)~words[1]} complete -- "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)"})
case $lines[1] in
  :files) compset -P '--[^=]#='; _files ;;
  :directories) compset -P '--[^=]#='; _files -/ ;;
  :command) _command_names -e ;;
  *)
    lines=(${${lines/$'\t'/:}%:})
    _describe perch lines
    ;;
esac
