package cli

import (
	"fmt"
	"slices"

	"github.com/urfave/cli/v2"

	"tsbench/internal/output"
	"tsbench/ops"
)

// benchmarkFlags is a benchmark's flags as typed. Values stay text, so that an
// empty one means "not given" and numbers are always decimal.
type benchmarkFlags struct {
	m, n, first, last, factor, step, matrix, skew string
	dtype, redop, root, groupSize, groupStride    string
	inPlace                                       bool

	k, model, commSMs, gemmKernel, trace, mesh      string
	algo, sms, slots, slotSize, chunk, backpressure string

	samples, warmup, inner, clock, check, seed, inject, timeout string
	cold, strict                                                bool

	backend, ranks, devices, require string
	oversubscribe                    bool

	primitive primitiveFlags
	workload  workloadFlags

	label, dump string
	output      output.Options

	// These hold for a whole run, so a suite's cases cannot set them.
	job      jobFlags
	by       string
	perRank  bool
	expect   expectFlags
	launched int // the launcher's number of ranks, or 0
}

// mostRanks is the most that a flag may count.
func (f *benchmarkFlags) mostRanks() int { return max(mostRanks, f.launched) }

// flagList builds one heading of a command's help.
type flagList struct {
	category string
	flags    []cli.Flag
}

func (l *flagList) text(into *string, usage, byDefault string, names ...string) {
	l.flags = append(l.flags, &cli.StringFlag{Name: names[0], Aliases: names[1:], Category: l.category,
		Usage: usage, DefaultText: byDefault, Destination: into,
		Action: func(_ *cli.Context, value string) error { return refuseEmpty(names[0], value) }})
}

func (l *flagList) toggle(into *bool, usage, name string) {
	l.flags = append(l.flags, &cli.BoolFlag{Name: name, Category: l.category, Usage: usage,
		DisableDefaultText: true, Destination: into})
}

// of returns the flags that mean something for op.
func (f *benchmarkFlags) of(op *ops.Op) []cli.Flag {
	var own []cli.Flag
	switch {
	case op.Primitive != nil:
		own = f.primitiveFlags(op)
	case op.Product != nil:
		own = f.productFlags(op)
	case op.Workload != nil:
		own = f.workloadFlags(op)
	default:
		own = append(f.problemFlags(op), f.algorithmFlags()...)
	}
	return slices.Concat(own, f.measuringFlags(), f.machineFlags(), f.outputFlags())
}

func (f *benchmarkFlags) problemFlags(op *ops.Op) []cli.Flag {
	l := flagList{category: "1. The problem"}
	l.text(&f.m, "`ROWS` in all; a list sweeps: 1024,4096", fmt.Sprint(op.M), "M")
	l.text(&f.n, "`COLUMNS`; a list sweeps", fmt.Sprint(op.N), "N")
	l.text(&f.first, "in place of a shape, the first `SIZE` in bytes: 8, 1K, 1.5G", "", "b", "minbytes")
	l.text(&f.last, "the last `SIZE` of a sweep", "", "e", "maxbytes")
	l.text(&f.factor, "the `FACTOR` between sizes", "2", "f", "stepfactor")
	l.text(&f.step, "or the step between them, a `SIZE`", "", "i", "stepbytes")
	l.text(&f.dtype, "element `TYPES`, or all; tsbench list names them", "float16", "dtype", "d")
	if op.Reduces {
		l.text(&f.redop, "`REDUCTIONS`: sum, prod, min, max, avg, or all", "sum", "redop", "op", "o")
	}
	if op.Rooted {
		l.text(&f.root, "the root `RANK`, counted within its group", "0", "root", "r")
	}
	if op.Irregular {
		l.text(&f.matrix, "a `FILE` of byte counts: a row for each sender, a column for each receiver", "", "matrix")
		l.text(&f.skew, "or the `EXPONENT` of a seeded Zipf law that divides each rank's data; 0 is even", "0", "skew")
	} else {
		l.toggle(&f.inPlace, "the input and output overlap, as NCCL defines it", "in-place")
	}
	f.groupFlags(&l)
	return l.flags
}

func (f *benchmarkFlags) groupFlags(l *flagList) {
	l.text(&f.groupSize, "run at once in groups of `N` ranks", "one group", "group-size")
	l.text(&f.groupStride, "a group's ranks lie `S` apart", "1", "group-stride")
}

func (f *benchmarkFlags) choiceFlags(l *flagList) {
	l.text(&f.algo, "algorithm `NAMES`, or all", "auto, and nccl where it can run", "algo")
	l.text(&f.sms, "let a rank use at most `N` SMs", "its share of the GPU", "sms")
}

func (f *benchmarkFlags) algorithmFlags() []cli.Flag {
	l := flagList{category: "2. The algorithms"}
	f.choiceFlags(&l)
	l.text(&f.slots, "a pipeline has `N` slots", fmt.Sprint(ops.DefaultSlots), "slots")
	l.text(&f.slotSize, "each slot's `SIZE`", fmt.Sprintf("%dM", ops.DefaultSlotBytes>>20), "slot-size")
	l.text(&f.chunk, "the `SIZE` of the piece of a slot that one block moves", "by slot size", "chunk")
	l.text(&f.backpressure, "`HOW` to wait for a free slot: spin or sleep", "spin", "backpressure")
	return l.flags
}

func (f *benchmarkFlags) measuringFlags() []cli.Flag {
	l := flagList{category: "3. Timing and checking"}
	l.text(&f.samples, "take `N` samples", "adaptive", "iters", "repeat", "n")
	l.text(&f.warmup, "make `N` calls first", "adaptive", "warmup", "w")
	l.text(&f.inner, "make `N` calls in each sample", "adaptive", "inner")
	l.text(&f.clock, "`HOW` calls are launched: graph or stream", "graph", "clock")
	l.toggle(&f.cold, "flush the cache before each single call", "cold")
	l.text(&f.check, "check `N` rounds; 0 marks rows unchecked", "3", "check", "c")
	l.text(&f.seed, "the `SEED` of the data", "1", "seed")
	l.text(&f.inject, "prove that alarms fire with a fault, `KIND[:RANK]`: flip, drop, stall, crash or slow[:RANK:PERCENT]", "", "inject")
	l.text(&f.timeout, "the longest `TIME` without progress", "60s", "timeout")
	l.toggle(&f.strict, "exit 1 when any row is skipped or unchecked", "strict")
	return l.flags
}

func (f *benchmarkFlags) machineFlags() []cli.Flag {
	l := flagList{category: "4. The machine"}
	l.text(&f.backend, "the `BACKEND`: cuda, host, or auto, which takes the CPU where there is no NVIDIA driver", "auto", "backend")
	l.text(&f.ranks, "run `N` ranks", "every GPU; 4 with one GPU or none", "ranks", "g")
	l.text(&f.devices, "use these `GPUS`: 0,2", "all visible", "devices")
	l.toggle(&f.oversubscribe, "allow more ranks than GPUs where there are several", "oversubscribe")
	l.text(&f.require, "exit 1 unless the machine has these `FEATURES`: gpus=8,peer,nccl,multicast,fabric", "", "require")
	return l.flags
}

func (f *benchmarkFlags) clusterFlags() []cli.Flag {
	l := flagList{category: "6. Processes and nodes"}
	f.job.flags(&l)
	l.text(&f.by, "time each `PART` at once, node or node-pair, and exit 5 if a node is 10% under the median", "", "by")
	l.toggle(&f.perRank, "also show each rank's time and host", "per-rank")
	return append(l.flags, f.expect.flags("7. Expected speed")...)
}

func (f *benchmarkFlags) outputFlags() []cli.Flag {
	l := flagList{category: "5. Output"}
	l.text(&f.output.CSV, "also write a CSV `FILE`; - replaces the table; {host} and {run_id} are filled in", "", "csv")
	l.text(&f.output.JSON, "the same for a JSON `FILE`, which adds raw samples and the machine", "", "json")
	l.toggle(&f.output.Append, "add to the CSV", "append")
	l.text(&f.output.Format, "standard output's `FORM`: table, markdown, nccl-tests or gobench", "table", "format")
	l.toggle(&f.output.Plot, "draw a sweep's curves", "plot")
	l.text(&f.label, "`TEXT` to keep in every row", "", "label")
	l.text(&f.dump, "write one case's random inputs and their output to `DIR`, as .npy files", "", "dump")
	return l.flags
}
