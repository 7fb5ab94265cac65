#!/usr/bin/env bash
# Runs a suite, compares it with earlier nights, and exits with the verdict.
set -euo pipefail

me=${0##*/} # the Debian package calls it tsbench-nightly

usage() {
  cat <<END
Usage: $me [OPTION...] [-- FLAG OF "tsbench run"...]

  --dir DIR         where nights are kept (default ~/tsbench-nightly)
  --suite SUITE     a built-in suite or a YAML file (default nightly)
  --threshold PCT   the least change that counts (default 5)
  --accept REASON   start the baseline again from tonight, if the run is clean
  --prom FILE       write a Prometheus text file, however the night ends
  --launch COMMAND  start the run with a launcher: 'srun -N 4 --ntasks-per-node 8'
  --across-hosts    compare with nights on other nodes too
  --allow-skips     do not fail on skipped or unchecked rows
  --verbose         print a good night's result too, as on a terminal

TSBENCH names the program (default: the one packaged with this script, or else
tsbench on PATH). Exit codes are tsbench's:
0 good, 1 could not run, 2 bad input, 3 wrong data, 4 timeout, 5 too slow.
END
}

# default_program looks where the Debian package and the tarball put the program.
# A checkout is no package: a build that lies there may be stale.
default_program() {
  local here folder
  here=$(dirname -- "$(readlink -f -- "$0")")
  for folder in "$here" "${here%/*}"; do
    if [[ -f $folder/tsbench && -x $folder/tsbench && ! -e $folder/go.mod ]]; then
      echo "$folder/tsbench"
      return
    fi
  done
  echo tsbench
}

tsbench=${TSBENCH:-$(default_program)}
dir=${HOME:-.}/tsbench-nightly suite=nightly accept='' prom='' verbose='' mistake=''
strict=(--strict) backend=(--backend cuda) threshold=() flags=() launch=() across=()
host=$(uname -n) home='' night='' child='' signalled=0 news=''
[[ -t 1 ]] && verbose=1

# parse reads every option even after a mistake, so that --prom is honoured.
parse() {
  local name value copies=${OMPI_COMM_WORLD_SIZE:-${PMI_SIZE:-${SLURM_STEP_NUM_TASKS:-1}}}
  while (($#)); do
    name=${1%%=*}
    case $name in
      --dir | --suite | --threshold | --accept | --prom | --launch)
        value=''
        if [[ $1 == *=* ]]; then
          value=${1#*=}
        elif [[ $# -gt 1 && $2 != --* ]]; then
          value=$2
          shift
        fi
        [[ $value == *[![:space:]]* ]] || mistake=${mistake:-"$name needs a value"}
        ;;&
      --across-hosts | --allow-skips | --verbose)
        [[ $1 == "$name" ]] || mistake=${mistake:-"$1: $name takes no value: give it alone, or leave it out"}
        ;;&
      --dir) dir=$value ;;
      --suite) suite=$value ;;
      --threshold)
        [[ $value =~ ^[0-9]+(\.[0-9]+)?%?$ ]] || mistake=${mistake:-"--threshold $value is not a percentage: give one such as 5"}
        threshold=(--threshold "$value")
        ;;
      --accept) accept=$value ;;
      --prom) prom=$value ;;
      --launch) read -ra launch <<<"$value" ;;
      --across-hosts) across=(--across-hosts) ;;
      --allow-skips) strict=() ;;
      --verbose) verbose=1 ;;
      -h | --help) usage && exit 0 ;;
      --) flags=("${@:2}") && break ;;
      *) mistake=${mistake:-"unknown option $1: flags of \"tsbench run\" go after --"} ;;
    esac
    shift
  done
  for value in "${flags[@]}"; do
    name=${value%%=*}
    case ${name/#--/-} in
      -backend) backend=() ;;
      -launcher) copies=1 ;;
      -inject) [[ -z $accept ]] || mistake=${mistake:-"--accept with --inject would make a fault the baseline: drop one"} ;;
      -csv | -json | -append | -resume | -duration | -dry-run)
        mistake=${mistake:-"$name does not suit a night, which is one run kept under --dir: drop it"}
        ;;
    esac
  done
  [[ $copies == 1 || ${#launch[@]} -gt 0 ]] ||
    mistake=${mistake:-"a launcher started $copies copies of this script: start it once with --launch, or add -- --launcher none"}
}

fail() {
  echo "$me: $2" >&2
  exit "$1"
}

# step runs a command in the background, where a signal can be passed on to it,
# and returns its exit code.
step() {
  local code=0
  "$@" 3>&- 4>&- 9>&- &
  child=$!
  wait "$child" || code=$?
  if ((signalled)); then
    while kill -0 "$child" 2>/dev/null; do wait "$child" || true; done # it is saving its rows
    exit "$signalled"
  fi
  child=''
  return "$code"
}

# shellcheck disable=SC2317,SC2329 # a trap calls it
on_signal() {
  signalled=$1
  [[ -n $child ]] || exit "$signalled"
  kill -TERM "$child" 2>/dev/null || true
}

# worst prints the code that takes precedence. A crash counts as 1.
worst() {
  local wanted code
  for wanted in 143 130 2 3 4 1 5; do
    for code in "$@"; do
      [[ $code =~ ^([0-5]|130|143)$ ]] || code=1
      ((code == wanted)) && echo "$code" && return 0
    done
  done
  echo 0
}

baseline_nights() {
  local files=("$home"/history/*.json)
  if [[ -n $home && -e ${files[0]} ]]; then echo "${#files[@]}"; else echo 0; fi
}

# shellcheck disable=SC2317,SC2329 # finish calls it
metrics() {
  local labels
  labels="host=\"${host//[\"\\]/_}\",suite=\"$(suite_name)\""
  gauge() { printf '# HELP tsbench_nightly_%s %s\n# TYPE tsbench_nightly_%s gauge\n' "$1" "$2" "$1"; }
  single() { gauge "$1" "$2" && echo "tsbench_nightly_$1{$labels} $3"; }
  single exit_code 'Exit code of the last night: 0 is good.' "$1"
  single finish_time_seconds 'When the last night ended, in Unix time.' "$(date +%s)"
  single duration_seconds 'How long the last night took.' "$SECONDS"
  single baseline_nights 'Good nights since the baseline was started.' "$(baseline_nights)"
  [[ -n $night && -s $night/compare.csv ]] || return 0
  gauge cases 'Cases of the last night, by verdict.'
  awk -F, -v labels="$labels" '
    { gsub(/"[^"]*"/, "") }
    NR == 1 { for (i = 1; i <= NF; i++) if ($i == "verdict") column = i; next }
    { count[$column]++ }
    END {
      n = split("slower faster same unclear failed missing new", verdicts, " ")
      for (i = 1; i <= n; i++) printf "tsbench_nightly_cases{%s,verdict=\"%s\"} %d\n", labels, verdicts[i], count[verdicts[i]]
    }' "$night/compare.csv"
}

# finish runs however the script ends. Cron mails any output, so a good night
# prints only news.
# shellcheck disable=SC2317,SC2329 # a trap calls it
finish() {
  local code=$?
  set +e
  exec >&3 2>&4 # a signal may have ended a step whose output went to files
  code=$(worst "$code")
  trap '' INT TERM HUP PIPE
  if [[ -n $prom ]] && ! { metrics "$code" >"$prom.$$" && mv -fT -- "$prom.$$" "$prom"; }; then
    rm -f -- "$prom.$$"
    echo "$me: cannot write --prom $prom" >&2
    code=$(worst "$code" 1)
  fi
  if [[ -n $night ]]; then
    echo "$code" >"$night/exit-code"
    if ((code)) || [[ -n $verbose ]]; then
      cat -- "$night/compare.txt" "$night/messages.txt" 2>/dev/null
      echo "$(suite_name) on $host: exit code $code. The night is in $night"
    fi
  fi
  [[ -z $news ]] || echo "$news"
  exit "$code"
}

suite_name() {
  local name=${suite##*/}
  name=${name%.y*ml}
  echo "${name//[^A-Za-z0-9._-]/_}"
}

# open_night takes the lock and makes tonight's folder.
open_night() {
  local stamp n=1
  [[ $dir == /* ]] || dir=$PWD/$dir
  home=$dir/$host/$(suite_name)
  mkdir -p -- "$home/history" "$home/nights" || fail 1 "cannot write under $dir: give another --dir"
  exec 9>"$home/lock"
  flock -n 9 || fail 1 "cannot lock $home/lock: an earlier night is still running, or the file system has no locks"
  stamp=$(date -u +%Y%m%dT%H%M%SZ)
  local path=$home/nights/$stamp
  while [[ -e $path ]]; do path=$home/nights/${stamp}_$((++n)); done
  mkdir -- "$path"
  night=$path
  ln -sfn -- "nights/${night##*/}" "$home/latest"
}

# keep adds tonight to the history, after retiring the old one if asked to.
keep() {
  local name=${night##*/}
  cp -- "$night/run.json" "$home/incoming" # whole before it appears in the history
  if [[ -n $accept ]] && (($(baseline_nights))); then
    mkdir -p -- "$home/retired"
    mv -- "$home/history" "$home/retired/$name"
    mkdir -- "$home/history"
  fi
  if (($(baseline_nights) == 0)); then
    printf '%s\t%s\n' "$name" "${accept:-first night}" >>"$home/baselines.tsv"
    news="$(suite_name) on $host: tonight starts the baseline in $home/history"
  fi
  mv -- "$home/incoming" "$home/history/$name.json"
}

parse "$@"
exec 3>&1 4>&2
trap finish EXIT
trap 'on_signal 130' INT
trap 'on_signal 143' TERM HUP
[[ -z $mistake ]] || fail 2 "$mistake (see --help)"
command -v -- "$tsbench" >/dev/null || fail 1 "cannot find $tsbench: put it on PATH, which cron keeps short, or set TSBENCH"
((${#launch[@]} == 0)) || command -v -- "${launch[0]}" >/dev/null || fail 1 "cannot find ${launch[0]}: give --launch its whole path"
open_night

ran=0 compared=0 reported=0 past=()
step "${launch[@]}" "$tsbench" run "$suite" "${backend[@]}" "${strict[@]}" --csv "$night/run.csv" --json "$night/run.json" "${flags[@]}" \
  >"$night/run.txt" 2>"$night/messages.txt" || ran=$?
if [[ ! -s $night/run.json ]]; then
  ((ran)) || fail 1 "the run left no results in $night${launch[0]:+: rank 0 must see that folder}"
  exit "$ran"
fi

if [[ -z $accept ]] && (($(baseline_nights))); then
  past=(--base "$home/history")
  step "$tsbench" compare "$home/history" "$night/run.json" "${threshold[@]}" "${across[@]}" \
    --csv "$night/compare.csv" --markdown "$night/compare.md" --junit "$night/junit.xml" \
    >"$night/compare.txt" 2>>"$night/messages.txt" || compared=$?
  # A run that failed says more than a comparison that its failure made impossible.
  ((ran && compared == 2)) && compared=0
fi
step "$tsbench" report "${past[@]}" "$night/run.json" "${threshold[@]}" "${across[@]}" \
  --title "$(suite_name) on $host" -o "$night/report.html" \
  >/dev/null 2>"$night/report.txt" || { reported=1 && cat -- "$night/report.txt" >>"$night/messages.txt"; }
rm -- "$night/report.txt" # it repeats the notes of compare

code=$(worst "$ran" "$compared" "$reported")
if ((code)); then
  [[ -z $accept ]] || news="The night was not clean, so --accept left the baseline as it was."
  ((code != 5)) || news="If this change is expected, run once with --accept REASON."
elif grep -q '"note": *"injected ' -- "$night/run.json"; then
  news="The night has an injected fault, so it stays out of the history."
else
  keep
fi
exit "$code"
