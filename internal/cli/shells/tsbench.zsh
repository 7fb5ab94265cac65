#compdef tsbench
# Completion of tsbench for zsh.

_tsbench() {
  local program=${(Q)words[1]} line result=1
  local -a answer described
  answer=("${(@f)$(${program/#\~\//$HOME/} __complete "${(@Q)words[2,CURRENT-1]}" "${(Q)PREFIX}" 2>/dev/null)}")

  for line in "${(@)answer[2,-1]}"; do
    line=${${line%$'\t'}/$'\t'/:}
    described+=("$line")
  done
  (($#described)) && _describe tsbench described && result=0

  if [[ $answer[1] == files ]]; then
    compset -P 1 '-*='
    _files && result=0
  fi
  return result
}

# Loaded from fpath, this file is the function's first call. Sourced, it registers it.
if [[ $funcstack[1] == _tsbench ]]; then
  _tsbench "$@"
else
  compdef _tsbench tsbench
fi
