# shellcheck shell=bash
# Completes perch in bash. The words come from `perch complete`.

_perch() {
  local current=$2 word words=() lines=()
  # Bash splits --flag=value into three words.
  [[ $current != = ]] || current=
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    [[ $word == = ]] || words+=("$word")
  done
  mapfile -t lines < <("${1/#\~\//$HOME/}" complete -- "${words[@]}" "$current" 2>/dev/null)
  COMPREPLY=()
  case ${lines[0]:-} in
    :files) compopt -o default ;;
    :directories) compopt -o dirnames ;;
    :command) mapfile -t COMPREPLY < <(compgen -c -- "$current") ;;
    *) COMPREPLY=("${lines[@]%%$'\t'*}") ;;
  esac
}

complete -F _perch perch
