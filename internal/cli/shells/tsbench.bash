# shellcheck shell=bash
# Completion of tsbench for bash 4 and later.

_tsbench() {
  local line=${COMP_LINE:0:COMP_POINT} words=() answer word i

  # bash splits words at = and : too. Join the pieces that no space parted.
  for ((i = 0; i <= COMP_CWORD; i++)); do
    if ((i == 0)) || [[ $line == [[:space:]]* ]]; then words+=(''); fi
    line=${line#"${line%%[![:space:]]*}"}
    word=${line:0:${#COMP_WORDS[i]}}
    words[${#words[@]} - 1]+=$word
    line=${line:${#word}}
  done
  mapfile -t answer < <("${1/#\~\//$HOME/}" __complete "${words[@]:1}" 2>/dev/null)

  # It also replaces only the last piece, which is $2.
  local lead=${words[${#words[@]} - 1]%"$2"}
  COMPREPLY=()
  for word in "${answer[@]:1}"; do
    word=${word%%$'\t'*}
    COMPREPLY+=("${word#"$lead"}")
  done

  [[ ${answer[0]-} == files ]] || return 0
  if ((${#COMPREPLY[@]} == 0)); then
    compopt -o default
  else
    compopt -o filenames
    mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -f -- "$2")
  fi
}

complete -F _tsbench tsbench
