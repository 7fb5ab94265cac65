// Package perf stands in for the programs of nccl-tests, such as all_reduce_perf. It takes
// their flags, variables and defaults, times as they do, prints their table and returns
// their exit statuses. The meanings are those of nccl-tests 2.19.
package perf

import (
	"maps"
	"slices"
	"strings"

	"tsbench/internal/expect"
	"tsbench/internal/flags"
	"tsbench/internal/names"
	"tsbench/internal/request"
	"tsbench/internal/runner"
	"tsbench/ops"
)

// Program is one of nccl-tests' programs.
type Program struct {
	Name      string
	benchmark request.Benchmark // its Op is nil if tsbench has no such operation
}

// Programs lists them all, including the one that is refused.
func Programs() (all []Program) {
	for _, b := range request.Benchmarks() {
		if b.InNCCLTests() {
			all = append(all, Program{names.NCCLTestsProgram(b.Op.Name), b})
		}
	}
	return append(all, Program{Name: "hypercube_perf"})
}

// Op is the program's operation, or nil.
func (p Program) Op() *ops.Op { return p.benchmark.Op }

// ProgramOf returns the program that a file's name or a command stands for, or "". Some
// builds of nccl-tests add _mpi to the names.
func ProgramOf(name string) string {
	name = strings.TrimSuffix(name, "_mpi")
	if strings.HasSuffix(name, "_perf") {
		return name
	}
	return ""
}

// ncclTestsFlags declares every flag of nccl-tests.
func ncclTestsFlags() *flags.List {
	l := &flags.List{Heading: "1. As in nccl-tests"}
	l.Text("`N` threads in each process", "1", "nthreads", "t")
	l.Text("`N` GPUs for each thread", "1", "ngpus", "g")
	l.Text("the first `SIZE` in bytes", "32M", "minbytes", "b")
	l.Text("the last `SIZE`", "32M", "maxbytes", "e")
	l.Text("the step between sizes, a `SIZE`", "1M", "stepbytes", "i")
	l.Text("or the `FACTOR` between them, if above 1", "1", "stepfactor", "f")
	l.Text("time `N` iterations", "20", "iters", "n")
	l.Text("group `N` calls in each iteration", "1", "agg_iters", "m")
	l.Text("make `N` calls first", "1", "warmup_iters", "w")
	l.Text("repeat the sweep `N` times; 0 is until interrupted", "1", "run_cycles", "N")
	l.Text("check `N` calls", "1", "check", "c")
	l.Text("the `REDUCTION`: sum, prod, min, max, avg or all", "sum", "op", "o").OneOf("sum", "prod", "min", "max", "avg", "all")
	l.Text("the element `TYPE`, or all", "float", "datatype", "d").OneOf(typeNames()...).OneOf("all")
	l.Text("the root `RANK`; -1 is each in turn", "0", "root", "r")
	l.Text("`HOW` to block: 1 waits and synchronises after each call, 2 only waits, 3 leaves the barrier untimed", "0", "blocking", "z")
	l.Text("fail after so many `SECONDS` without progress; 0 never does", "0", "timeout", "T")
	l.Text("capture the iterations in a graph, and launch it `N` times", "0", "cudagraph", "G")
	l.Text("`WHICH` thread's time to show: 0 the first, 1 the mean, 2 the minimum, 3 the maximum", "1", "average", "a")
	l.Text("`HOW` to register buffers: 1 locally, 2 as symmetric windows", "0", "local_register", "R")
	l.Text("NCCL's CTA `POLICY`: 0 default, 1 efficiency, 2 zero", "not set", "cta_policy", "x")
	l.Text("with a `VALUE` of 1, end each line with the time", "0", "report_timestamps", "S")
	l.Text("also write nccl-tests' JSON to a new `FILE`", "", "output_file", "J")
	l.Text("any `VALUE`; ranks always start NCCL in parallel", "0", "parallel_init", "p")
	l.Heading = "2. Of nccl-tests, and refused unless 0"
	for _, f := range unsupported() {
		l.Text("a `VALUE` for "+f.what, "", f.long, f.short)
	}
	l.Text("any `VALUE`, since it serves only -D", "", "device_cta_count", "V")
	l.Text("any `VALUE`, since it serves only -I", "", "per_iter_skip", "K")
	return l
}

type unsupportedFlag struct{ long, short, what, instead string }

func unsupported() []unsupportedFlag {
	return []unsupportedFlag{
		{"stream_null", "y", "the null stream", "each rank has a stream of its own"},
		{"report_cputime", "C", "the time of launching alone", "tsbench's own commands show its cost as --clock host against --clock stream"},
		{"device_implementation", "D", "nccl-tests' own kernels", "--algo auto times tsbench's"},
		{"memory", "M", "a report of memory use", "nvidia-smi shows it"},
		{"unalign", "u", "misaligned buffers", "every buffer is aligned"},
		{"per_iter_timing", "I", "the time of each iteration", "tsbench's own commands give min_us, p99_us and max_us with --inner 1"},
	}
}

// fixedFlags are those of tsbench's flags whose value makes this nccl-tests' measurement.
func fixedFlags() flags.Values { return flags.Values{"clock": "host", "format": "nccl-tests"} }

// ownFlags declares those of tsbench's flags that keep their meaning here.
func (p Program) ownFlags() *flags.List {
	kept := strings.Fields("backend devices oversubscribe require csv json append label algo sms seed inject procs launcher rendezvous node nccl-lib strict")
	l := &flags.List{Heading: "3. tsbench's own"}
	if p.Op() == nil { // so that its name is refused, and not a flag
		p.benchmark = request.Benchmarks()[0] // any collective has the flags that are kept
	}
	for _, f := range runner.Flags(p.benchmark).Flags {
		if slices.Contains(kept, f.Name()) {
			f.Heading, l.Flags = l.Heading, append(l.Flags, f)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(fixedFlags())) {
		l.Text("the only `VALUE` here is the default", fixedFlags()[name], name).OneOf(fixedFlags()[name])
	}
	backend, algo := l.Named("backend"), l.Named("algo")
	backend.Usage, backend.Default = "the `BACKEND`: cuda, or host for a trial on the CPU", "cuda"
	algo.Usage, algo.Default = "time one algorithm, by `NAME`, in place of NCCL", ""
	l.Named("oversubscribe").Usage = "allow more ranks than GPUs"
	expect.Flags(l)
	l.Named("min-expected").Usage = "exit 7 if a row reaches under `PERCENT` of its expected speed"
	return l
}

// Flags declares all that Run reads.
func (p Program) Flags() *flags.List {
	l := ncclTestsFlags()
	l.Flags = append(l.Flags, p.ownFlags().Flags...)
	return l
}

// Unabbreviate completes each long flag that begins only one of nccl-tests' names, as getopt does.
func Unabbreviate(args []string, known *flags.List) []string {
	args = slices.Clone(args)
	long := ncclTestsFlags().Flags
	for i, arg := range args {
		bare, isLong := strings.CutPrefix(arg, "--")
		name, _, _ := strings.Cut(bare, "=")
		if !isLong || len(name) < 2 || known.Named(name) != nil {
			continue
		}
		matches := slices.DeleteFunc(slices.Clone(long), func(f *flags.Flag) bool { return !strings.HasPrefix(f.Name(), name) })
		if len(matches) == 1 {
			args[i] = "--" + matches[0].Name() + bare[len(name):]
		}
	}
	return args
}
