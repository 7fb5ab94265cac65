# Completion of tsbench for fish.

function __tsbench_answer
    set -l words (commandline --current-process --tokenize --cut-at-cursor)
    set -l typed (commandline --current-token --cut-at-cursor)
    set -l program (string replace --regex -- '^~/' "$HOME/" $words[1])
    set -e words[1]
    type -q -- $program; and $program __complete $words "$typed" 2>/dev/null
end

function __tsbench_takes_files
    set -l answer (__tsbench_answer)
    test "$answer[1]" = files
end

complete --command tsbench --erase
complete --command tsbench --no-files --arguments '(__tsbench_answer | string match --entire \t)'
complete --command tsbench --force-files --condition __tsbench_takes_files
