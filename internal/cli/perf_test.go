package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"tsbench/cuda"
	"tsbench/internal/backend"
	"tsbench/internal/exit"
	"tsbench/internal/host"
	"tsbench/internal/machine"
	"tsbench/internal/results"
)

const trial = " --backend host -n 2"

// tableLines returns some columns of each line of nccl-tests' table, counted from 0.
func tableLines(text string, columns ...int) (lines []string) {
	for line := range strings.Lines(text) {
		if fields := strings.Fields(line); len(fields) > 0 && line[0] != '#' {
			var kept []string
			for _, column := range columns {
				kept = append(kept, fields[column])
			}
			lines = append(lines, strings.Join(kept, " "))
		}
	}
	return lines
}

// The lines are size, count, type, redop, root and the two counts of wrong elements.
func TestPerfFlagsMeanWhatTheyDoInNCCLTests(t *testing.T) {
	d := newDesk(t)
	for line, want := range map[string]string{
		"all_reduce_perf -b 8 -e 32 -f 2 -g 4":                      "8 2 float sum -1 0 0|16 4 float sum -1 0 0|32 8 float sum -1 0 0",
		"all_reduce_perf -b 1M -e 2MB -t 2 -d half -o max -r 1":     "1048576 524288 half max -1 0 0|2097152 1048576 half max -1 0 0",
		"all_reduce_perf -b6 -e9 -i 0.001k -g 0x2 -c 0 -dfloat":     "4 1 float sum -1 N/A N/A|4 1 float sum -1 N/A N/A|8 2 float sum -1 N/A N/A|8 2 float sum -1 N/A N/A",
		"all_gather_perf --min 32 --maxb=200 -f 2 -t 2 -g 2 -o max": "0 0 float none -1 0 0|64 4 float none -1 0 0|128 8 float none -1 0 0",
		"alltoall_perf -b 32 -e 64 -f 2 --ngpus 3":                  "0 0 float none -1 0 N/A|48 4 float none -1 0 N/A",
		"sendrecv_perf -b 8 -e 8 -g 2 -N 2":                         "8 2 float sum -1 0 N/A|8 2 float sum -1 0 N/A",
		"broadcast_perf -b 8 -e 8 -g 2 -r -1 -d double":             "8 1 double none 0 0 0|8 1 double none 1 0 0",
		"reduce_perf -b 8 -e 8 -g 2 -r 1 -o all -d int8": "8 8 int8 sum 1 0 0|8 8 int8 prod 1 0 0|8 8 int8 max 1 0 0|8 8 int8 min 1 0 0|" +
			"8 8 int8 avg 1 0 0",
		"reduce_scatter_perf -b 1K -e 1K -g 2 -m 2 -z 1 -a 3 -R 2 -p 1 -T 60 -u 0": "1024 128 float sum -1 0 0",
		"gather_perf -b 1K -e 1K -G 2":                                             "1024 256 float none 0 0 0",
		"scatter_perf -b 1K -e 1K -g 2 -S 1":                                       "1024 128 float none 0 0 0",
		// Each rank sends 0, 170, 341 and 512 bytes, in whole parts of 16.
		"alltoallv_perf -b 1K -e 1K -g 4": "1008 64 float none -1 0 N/A",
	} {
		d.expect(line+trial, exit.OK)
		if got := strings.Join(tableLines(d.stdout.String(), 0, 1, 2, 3, 4, 8, 12), "|"); got != want {
			t.Errorf("%s printed\n%s", line, &d.stdout)
		}
		d.wantOnScreen("# A trial with --backend host", "# Out of bounds values : 0 OK\n", "# Collective test concluded: "+strings.Fields(line)[0])
	}
	d.expect("all_reduce_perf -e 32M -d double --backend host --inject flip", 7)
	d.wantOnScreen("nThread 1 nGpus 1 minBytes 33554432 maxBytes 33554432 step: 1048576(bytes) warmup iters: 1 iters: 20 agg iters: 1 validation: 1 graph: 0",
		"# Out of bounds values : 2 FAILED")
}

func TestPerfRefusesByName(t *testing.T) {
	d := newDesk(t)
	for flags, want := range map[string]struct {
		status exit.Code
		text   string
	}{
		"-b 8X": {255, "-b (--minbytes)"}, "-b 1G": {255, "'minbytes' and 'maxbytes'"}, "-b 0": {255, "never ends"}, "-n many": {255, "-n (--iters)"},
		"-d flaot": {255, "choose from int8"}, "-Q 1": {255, "unknown flag -Q"}, "--clock graph": {255, "has --clock host"}, "8": {255, "left over"},
		"-J out.txt": {255, "would write nothing"}, "-G 1 -z 1": {255, "-z 1"}, "-b 1 -e 2 -f 2": {255, "nothing would be tested"},
		"-J a.json --json ./a.json": {255, "a file of its own"},
		"-o mulsum":                 {5, "mulsum"}, "-d f8e4m3": {5, "f8e4m3"}, "-u 1": {5, "-u (--unalign)"}, "-D 1 -R 2": {5, "-D (--device_implementation)"},
		"-C 1": {5, "-C"}, "-I 1": {5, "-I"}, "-M 1": {5, "-M"}, "-y 1": {5, "-y"},
	} {
		if d.expect("all_reduce_perf"+trial+" "+flags, want.status, want.text); d.stdout.Len() > 0 {
			t.Errorf("%s printed\n%s", flags, &d.stdout)
		}
	}
	d.expect("hypercube_perf -g 8"+trial, 5, "hypercube_perf has no operation")
	d.expect("all_reduce_perf --help", exit.OK)
	d.wantOnScreen("exit 7 if a row")
	d.put("zeros", "0 0\n0 0\n")
	t.Setenv("NCCL_TESTS_ALLTOALLV_MATRIX_FILE", "zeros")
	d.expect("alltoallv_perf -g 2"+trial, 255, "some pair in the matrix file needs 16 bytes")
	t.Setenv("NCCL_TESTS_ALLTOALLV_MATRIX_FILE", "")
	for name, value := range map[string]string{"NCCL_TESTS_MIN_BW": "fast", "NCCL_TESTS_SPLIT": "MOD 0", "NCCL_TESTS_SPLIT_MASK": "seven"} {
		t.Setenv(name, value)
		d.expect("all_reduce_perf"+trial, 255, name)
		t.Setenv(name, "")
	}
}

// oneGPU passes the CPU off as one GPU that its ranks share.
type oneGPU struct {
	twoGPUs
	noNCCL error
}

func (g oneGPU) Library() (string, error) { return "NCCL 2.30.0", g.noNCCL }

func (g oneGPU) Info() backend.Info {
	info := g.twoGPUs.Info()
	info.Devices = 1
	return info
}

func TestAHealthCheckNeverPassesByAccident(t *testing.T) {
	d := newDesk(t)
	fails := func(flags string, status exit.Code, text string) {
		t.Helper()
		if d.expect("all_reduce_perf -b 8 -e 8 -n 1 "+flags, status, text); strings.Contains(d.stdout.String(), " OK") {
			t.Errorf("%s printed\n%s", flags, &d.stdout)
		}
	}
	fails("", 2, "no NVIDIA driver")
	fails("--backend auto", 2, "no NVIDIA driver")
	fails("-b 2P -e 2P --backend host", 255, "not a size")
	fails("-b 1000000G -e 1000000G --backend host", 1, "is free")
	fails("-g 2 --backend host --inject stall:1 -T 1", 4, "no progress for 1s")
	fails("--backend host -J no/such.json", 1, "such.json")
	d.pretendTwoGPUs(nil)
	fails("-g 4", 5, "--oversubscribe")
	var noNCCL error
	d.gpus = func(c cuda.Config) (machine.GPUs, error) {
		return oneGPU{twoGPUs{Backend: host.New(c.Ranks)}, noNCCL}, nil
	}
	fails("-g 2", 5, "only 1 GPUs were found")
	fails("-g 2 --oversubscribe", 3, "NCCL needs a GPU") // the rows are skipped
	noNCCL = errors.New("libnccl.so.2 is missing")
	fails("-g 1", 3, "libnccl.so.2 is missing")
}

func TestPerfJudgesTheAverageBandwidth(t *testing.T) {
	d := newDesk(t)
	t.Setenv("NCCL_TESTS_MIN_BW", "1e6")
	t.Setenv("NCCL_TESTS_UNKNOWN", "1")
	d.expect("all_gather_perf -b 16 -e 1M -f 256 -g 2 -J out.json"+trial, 7, "under 90% of NCCL_TESTS_MIN_BW", "NCCL_TESTS_UNKNOWN is ignored")
	var saved struct {
		Results []struct {
			OutOfPlace map[string]float64 `json:"out_of_place"`
			InPlace    map[string]float64 `json:"in_place"`
		}
		Average struct {
			Bandwidth float64
			Okay      string
		} `json:"average_bus_bandwidth"`
	}
	if err := json.Unmarshal([]byte(d.get("out.json")), &saved); err != nil || len(saved.Results) != 3 {
		t.Fatal(err, d.get("out.json"))
	}
	var total float64 // the line of 0 bytes counts too
	for _, result := range saved.Results {
		total += result.OutOfPlace["bus_bw"] + result.InPlace["bus_bw"]
	}
	last := saved.Results[2].InPlace
	if math.Abs(saved.Average.Bandwidth*6/total-1) > 1e-9 || saved.Average.Okay != "false" || math.Abs(last["bus_bw"]*last["time"]/524.288-1) > 1e-9 {
		t.Errorf("got %+v", saved)
	}
	d.wantOnScreen(fmt.Sprintf("# Avg bus bandwidth    : %.6g FAILED\n", saved.Average.Bandwidth), "# Out of bounds values : 0 OK")

	t.Setenv("NCCL_TESTS_MIN_BW", "1e-9")
	first := d.get("out.json")
	d.expect("all_gather_perf -b 1K -e 1K -g 2 -J out.json"+trial, exit.OK)
	if d.wantOnScreen("Writing JSON output to out.json.0", " OK\n#\n"); d.get("out.json") != first {
		t.Error("-J replaced a file")
	}
	d.expect("allgather -b 1K"+briefly, exit.OK, "NCCL_TESTS_MIN_BW is ignored")
}

func TestPerfAveragesThreadsAndSavesEachCycleAsARun(t *testing.T) {
	d := newDesk(t)
	for average, pick := range []func(a, b float64) float64{
		func(a, _ float64) float64 { return a }, func(a, b float64) float64 { return (a + b) / 2 }, math.Min, math.Max,
	} {
		d.expect(fmt.Sprint("all_reduce_perf -b 4K -e 4K -t 2 -g 2 --backend host -n 1 --json out.json -a ", average), exit.OK)
		saved, err := results.Load("out.json")
		if err != nil {
			t.Fatal(err)
		}
		rows := saved.Runs[0].Rows
		us := rows[0].Detail.SamplesUS
		want := pick(max(us[0][0], us[1][0]), max(us[2][0], us[3][0]))
		shown, _ := strconv.ParseFloat(tableLines(d.stdout.String(), 5)[0], 64)
		if math.Abs(*rows[0].TimeUS/want-1) > 1e-3 || math.Abs(shown/want-1) > 1e-2 {
			t.Errorf("-a %d gave %v and %v from %v", average, *rows[0].TimeUS, shown, us)
		}
	}
	d.expect("all_reduce_perf -b 8 -e 9 -i 1 -g 2 -N 3 --csv out.csv"+trial, exit.OK)
	if runs := d.cells(d.get("out.csv"), "run_id"); len(runs) != 6 || len(slices.Compact(runs)) != 3 {
		t.Errorf("three cycles of one case made the runs %q", runs)
	}
	d.put("out.log", d.stdout.String())
	d.expect("import out.log --csv imported.csv", exit.OK)
	if got := d.cells(d.get("imported.csv"), "op", "dtype", "size_bytes", "ranks", "in_place"); got[0] != "allreduce float32 8 2 false" {
		t.Errorf("its own log was imported as %q", got)
	}
}

func TestAnInterruptedRunStillReportsItsWrongData(t *testing.T) {
	d := newDesk(t)
	ctx, cancel := context.WithCancelCause(d.ctx)
	d.ctx, d.onOutput = ctx, func() {
		if len(tableLines(d.stdout.String(), 0)) > 3 {
			cancel(exit.Errorf(exit.Interrupted, "interrupted"))
		}
	}
	d.expect("all_reduce_perf -b 8 -e 8 -N 0 --inject flip -J out.json"+trial, exit.Interrupted, "had wrong data")
	if d.wantOnScreen("had wrong data\n"); !strings.Contains(d.get("out.json"), "had wrong data") {
		t.Error(d.get("out.json"))
	}
}

func TestPerfSumsUpOnlyWhenEverySizeHasRun(t *testing.T) {
	d := newDesk(t)
	d.expect("all_reduce_perf -b 1 -e 1 -d all"+trial, exit.OK)
	if got := tableLines(d.stdout.String(), 0, 2); got[0] != "1 int8" || got[len(got)-1] != "0 bfloat16" {
		t.Errorf("the lines are %q", got)
	}
	d.expect("all_reduce_perf -b 1 -e 1 -d all --inject flip"+trial, 7)
	d.wantOnScreen("# Out of bounds values : 4 FAILED")
	if testing.Short() {
		return
	}
	if d.expect("all_reduce_perf -b 8 -e 8 -N 5001 --inject flip"+trial, 7); strings.Contains(d.stdout.String(), "Avg bus bandwidth") {
		t.Error("a run that left out its last cycle has a summary")
	}
}

func TestImportNeverTakesAnotherAlgorithmOrAFaultForNCCL(t *testing.T) {
	d := newDesk(t)
	imported := func(file string) string {
		t.Helper()
		d.expect("import "+file+" --csv imported.csv", exit.OK)
		return d.cells(d.get("imported.csv"), "algo", "params", "placement", "injected")[0]
	}
	for i, test := range []struct{ line, want string }{
		{"all_reduce_perf -b 1K -e 1K -g 2 -m 2", "auto aggregate=2 host"},
		{"all_reduce_perf -b 1K -e 1K -g 2 --algo Ring --inject slow:1", "ring host slow:1"},
	} {
		file := fmt.Sprint(i, ".json")
		d.expect(test.line+trial+" -J "+file, exit.OK)
		d.put("out.log", d.stdout.String())
		if text, saved := imported("out.log"), imported(file); text != test.want || saved != test.want {
			t.Errorf("%s was imported as %q, and its JSON as %q", test.line, text, saved)
		}
	}
	d.expect("allreduce -b 1K -g 4 --group-size 2 --algo ring --inject slow --format nccl-tests"+briefly, exit.OK)
	d.put("out.log", strings.NewReplacer("Placement host", "Placement gpus", "# ", "pod/a said # ").Replace(d.stdout.String()))
	if got := imported("out.log"); !strings.HasPrefix(got, "ring group=2 ") || !strings.HasSuffix(got, " slow:0") {
		t.Errorf("--format nccl-tests was imported as %q", got)
	}
	if got := d.cells(d.get("imported.csv"), "ranks", "library")[0]; got != "4" {
		t.Errorf("ring has the ranks and library %q", got)
	}
	log := strings.ReplaceAll(d.get("out.log"), "AMD", "Any") // a device of that make would mean RCCL
	for algo, want := range map[string]string{"nccl-sym": "nccl-sym NCCL", "nccl_mine.py": "nccl_mine.py"} {
		d.put("out.log", strings.Replace(log, "algo ring", "algo "+algo, 1))
		imported("out.log")
		if got := d.cells(d.get("imported.csv"), "algo", "library")[0]; got != want {
			t.Errorf("the algorithm and library are %q, want %q", got, want)
		}
	}
}

func TestPerfRecordsTheFlagsThatChangeATime(t *testing.T) {
	d := newDesk(t)
	const line = "all_reduce_perf -b 1K -e 1K -g 2" + trial
	for flags, want := range map[string]string{"": "", "-m 4": "aggregate=4", "-a 3 -z 2": "average=3 blocking=2", "-a 0 -G 5": "average=0 graph=5"} {
		d.expect(line+" --csv out.csv "+flags, exit.OK)
		if got := d.cells(d.get("out.csv"), "params", "config")[0]; got != want {
			t.Errorf("%q was saved as %q", flags, got)
		}
	}
	d.expect(line+" --csv base.csv", exit.OK)
	d.expect(line+" --csv new.csv -a 2", exit.OK)
	d.expect("compare base.csv new.csv --threshold 1000", exit.OK)
	if !strings.Contains(d.stdout.String()+d.stderr.String(), "average in config: was the default, now 2") {
		t.Errorf("compare printed\n%s%s", &d.stdout, &d.stderr)
	}
}
