package cli

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tsbench/internal/exit"
)

// launchPerf runs a line that starts with a link's name, in so many processes: under mpirun
// if that is set, or else with a launcher's variables. It returns the first one's table.
func (s stage) launchPerf(mpirun bool, processes int, line string, status exit.Code, variables ...string) string {
	s.Helper()
	args := slices.Insert(strings.Fields(line), 1, "--backend", "host", "--csv", "out.csv")
	args[0] = filepath.Join(s.dir, args[0])
	if err := os.Symlink(s.program, args[0]); err != nil && !os.IsExist(err) {
		s.Fatal(err)
	}
	port, started := freePort(s.T), []*running(nil)
	if mpirun && processes > 1 {
		args, processes = append(strings.Fields(fmt.Sprint("mpirun --allow-run-as-root --oversubscribe --mca oob_tcp_if_include lo -np ", processes)), args...), 1
	}
	for rank := range processes {
		r := &running{Cmd: exec.CommandContext(s.Context(), args[0], args[1:]...)}
		r.Dir, r.Stdout, r.Stderr, r.Env = s.dir, &r.stdout, &r.stderr, slices.Concat(os.Environ(), variables, []string{"TMPDIR=" + s.dir})
		if processes > 1 {
			r.Env = append(r.Env, fmt.Sprint("RANK=", rank), fmt.Sprint("WORLD_SIZE=", processes), "MASTER_ADDR=localhost", "MASTER_PORT="+port)
		}
		if err := r.Start(); err != nil {
			s.Fatal(err)
		}
		started = append(started, r)
	}
	for _, r := range started {
		s.finish(r, status)
	}
	return started[0].stdout.String()
}

// publishedLines runs command lines as cloud vendors publish them, but for their sizes.
func publishedLines(s stage, mpirun bool) {
	for _, test := range []struct {
		processes, ranks, lines int
		line                    string
	}{
		{1, 4, 8, "all_reduce_perf -b 8 -e 1K -f 2 -g 4"},
		{4, 4, 3, "all_reduce_perf -b 8 -e 32 -f 2 -g 1 -c 1 -n 100"},
		{2, 4, 3, "all_gather_perf -b 1K -e 4K -f 2 -t 1 -g 2 -w 5 -G 0 -z 0 -d float"},
		{1, 2, 4, "alltoall_perf --minbytes 1K --maxbytes 8K --stepfactor 2 --ngpus 2 --warmup_iters 5"},
	} {
		table := s.launchPerf(mpirun, test.processes, test.line+" -T 60", exit.OK)
		if len(tableLines(table, 12)) != test.lines || strings.Count(table, "#  Rank ") != test.ranks || !strings.Contains(table, ": 0 OK") {
			s.Errorf("%s printed\n%s", test.line, table)
		}
		s.wantAll(fmt.Sprint(test.ranks, " float32"), "ranks", "dtype")
	}
	s.launchPerf(mpirun, 2, "all_reduce_perf -b 1K -e 1K -g 2 -T 60 --inject flip:3", 7)
}

func TestPerfUnderOpenMPI(t *testing.T) {
	if os.Getenv("TSBENCH_CI") == "" {
		t.Skip("needs Open MPI: run .ci/ranks")
	}
	publishedLines(stage{t, buildProgram(t), t.TempDir()}, true)
}

func TestPerfAsProcesses(t *testing.T) {
	if testing.Short() {
		t.Skip("starts dozens of processes")
	}
	s := stage{t, buildProgram(t), t.TempDir()}
	publishedLines(s, false)
	const line = "all_reduce_perf -b 1K -e 1K -n 1 -T 60"
	for variable, want := range map[string]string{"NCCL_TESTS_SPLIT=MOD 2": "group=2 stride=2", "NCCL_TESTS_SPLIT_MASK=0x2": "group=2"} {
		table := s.launchPerf(false, 4, line, exit.OK, variable)
		s.wantAll(want, "params")
		if !strings.Contains(table, "Rank  3 Group  1") && !strings.Contains(table, "Rank  3 Group  2") {
			s.Errorf("%s printed\n%s", variable, table)
		}
	}
	s.launchPerf(false, 6, line+" -g 2 --clock host --strict", exit.OK, "NCCL_TESTS_SPLIT=MOD 2")
	s.wantAll("12 group=6 spacing=1:2:2 ok", "ranks", "params", "status")
	s.launchPerf(false, 3, line, 5, "NCCL_TESTS_SPLIT=DIV 2")
	s.launchPerf(false, 2, line, 7, "NCCL_TESTS_MIN_BW=1e6")
	s.launchPerf(false, 1, line+" -g 3 --procs", exit.OK)
	s.wantAll("3 ok", "ranks", "status")
	s.launchPerf(false, 1, line+" -g 2 --procs --backend cuda", 2, "CUDA_VISIBLE_DEVICES=")
}
