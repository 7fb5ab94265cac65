package cli

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"tsbench/ops"
)

// decodeTokens is a rank's batch in a decoding step.
const decodeTokens = 128

// workloadFlags is the flags that only the traffic of models has.
type workloadFlags struct {
	phase                                      string
	batch, seq, heads, headDim                 string
	tokens, preset, hidden, experts, topK      string
	tp, pp, dp, rounds, parts, partSize, order string
	scaled, bothWays                           bool
}

// workloadCommand is how one workload's problem is given.
type workloadCommand struct {
	dtype    string // by default
	examples []string
	flags    func(f *benchmarkFlags, l *flagList, op *ops.Op)
	// read returns a case for each value of the flag that sweeps, with zeros for defaults.
	read func(f *benchmarkFlags, r *reader) []ops.Case
}

func commandFor(op *ops.Op) workloadCommand {
	return map[string]workloadCommand{
		"moe": {"bfloat16", []string{"--preset decode", "--tokens 128,1024,4096 --with-scale", "--skew 1.2 --phase dispatch"},
			(*benchmarkFlags).expertFlags, (*benchmarkFlags).readExperts},
		"attn-a2a": {"float16", []string{"--seq 8192,32768", "--layout pre-transpose --heads 64 -d bf16"},
			(*benchmarkFlags).attentionFlags, (*benchmarkFlags).readAttention},
		"mixed": {"float16", []string{"--tp 2 --pp 2 --dp 2", "--parts 100 --both-ways --order random"},
			(*benchmarkFlags).trainingFlags, (*benchmarkFlags).readTraining},
	}[op.Name]
}

func (f *benchmarkFlags) workloadFlags(op *ops.Op) []cli.Flag {
	l, command := flagList{category: "1. The problem"}, commandFor(op)
	command.flags(f, &l, op)
	l.text(&f.workload.phase, "`NAMES`: "+strings.Join(op.Workload.Phases, ", "), "all", op.Workload.PhaseKey)
	l.text(&f.dtype, "element `TYPES`, or all", command.dtype, "dtype", "d")
	f.groupFlags(&l)
	l.category = "2. The algorithms"
	f.choiceFlags(&l)
	return l.flags
}

func (f *benchmarkFlags) expertFlags(l *flagList, _ *ops.Op) {
	w, d := &f.workload, ops.DefaultExperts()
	l.text(&w.tokens, "`N` tokens on each rank; a list sweeps", fmt.Sprint(d.Tokens), "tokens")
	l.text(&w.preset, fmt.Sprintf("or a `PRESET`: prefill, or decode for %d tokens", decodeTokens), "prefill", "preset")
	l.text(&w.hidden, "a token has `N` values", fmt.Sprint(d.Hidden), "hidden")
	l.text(&w.experts, "`N` experts in all", fmt.Sprint(d.Count), "experts")
	l.text(&w.topK, "each token picks `N` of them", fmt.Sprint(d.TopK), "topk")
	l.text(&f.skew, "the `EXPONENT` of a Zipf law that favours the first experts; 0 is even", "0", "skew")
	l.toggle(&w.scaled, "dispatch sends fp8, with a float32 scale for every 128 values", "with-scale")
}

func (f *benchmarkFlags) readExperts(r *reader) (cases []ops.Case) {
	w := f.workload
	e := ops.Experts{Hidden: size(r, "--hidden", w.hidden), Count: size(r, "--experts", w.experts), TopK: size(r, "--topk", w.topK),
		Skew: r.decimal("--skew", f.skew, ops.MostSkew), Scaled: w.scaled}
	switch preset := r.choice("--preset", w.preset, "prefill", "decode"); {
	case w.preset != "" && w.tokens != "":
		r.failf("--preset %s and --tokens %s both give the number of tokens: leave one out", w.preset, w.tokens)
	case w.scaled && strings.EqualFold(w.phase, "combine"):
		r.failf("--with-scale is for dispatch, and --phase %s leaves that out: leave one out", w.phase)
	case w.scaled && strings.EqualFold(w.phase, "dispatch") && f.dtype != "":
		r.failf("--with-scale sends fp8, so --phase dispatch has no use for --dtype %s: leave it out", f.dtype)
	case preset == "decode":
		w.tokens = fmt.Sprint(decodeTokens)
	case w.preset != "":
		w.tokens = fmt.Sprint(ops.DefaultExperts().Tokens)
	}
	for _, e.Tokens = range sweptSizes(r, "--tokens", w.tokens) {
		cases = append(cases, ops.Case{Experts: e})
	}
	return cases
}

func (f *benchmarkFlags) attentionFlags(l *flagList, _ *ops.Op) {
	w, d := &f.workload, ops.DefaultAttention()
	l.text(&w.batch, "`N` sequences", fmt.Sprint(d.Batch), "batch")
	l.text(&w.seq, "their whole `LENGTH`; a list sweeps", fmt.Sprint(d.Seq), "seq")
	l.text(&w.heads, "`N` heads in all", fmt.Sprint(d.Heads), "heads")
	l.text(&w.headDim, "a head has `N` values", fmt.Sprint(d.HeadDim), "head-dim")
}

func (f *benchmarkFlags) readAttention(r *reader) (cases []ops.Case) {
	w := f.workload
	a := ops.Attention{Batch: size(r, "--batch", w.batch), Heads: size(r, "--heads", w.heads), HeadDim: size(r, "--head-dim", w.headDim)}
	for _, a.Seq = range sweptSizes(r, "--seq", w.seq) {
		cases = append(cases, ops.Case{Attention: a})
	}
	return cases
}

func (f *benchmarkFlags) trainingFlags(l *flagList, op *ops.Op) {
	w, d := &f.workload, ops.DefaultTraining()
	l.text(&w.tp, "`N` ranks in a tensor group", "2 where the ranks allow", "tp")
	l.text(&w.pp, "`N` pipeline stages", "2 where the ranks allow", "pp")
	l.text(&w.dp, "`N` replicas", "as many as fill the ranks", "dp")
	l.text(&f.m, "`ROWS` of the activations that are summed and sent; a list sweeps", fmt.Sprint(op.M), "M")
	l.text(&f.n, "their `COLUMNS`", fmt.Sprint(op.N), "N")
	l.text(&w.rounds, "`N` rounds in a call; times are for one", fmt.Sprint(d.Rounds), "rounds")
	l.text(&w.parts, "`N` small all-reduces in a round", fmt.Sprint(d.Parts), "parts")
	l.text(&w.partSize, "the `SIZE` of each", fmt.Sprintf("%dK", d.PartBytes>>10), "part-size")
	l.text(&w.order, "`HOW` partners order a round's traffic: "+strings.Join(ops.Orders(), ", "), d.Order, "order")
	l.toggle(&w.bothWays, "each stage also sends to the one before", "both-ways")
}

func (f *benchmarkFlags) readTraining(r *reader) (cases []ops.Case) {
	w, ranks := f.workload, func(flag, text string) int { return r.count(flag, text, 1, f.mostRanks(), 0) }
	c := ops.Case{N: size(r, "-N", f.n), Training: ops.Training{TP: ranks("--tp", w.tp), PP: ranks("--pp", w.pp), DP: ranks("--dp", w.dp),
		Rounds: r.number("--rounds", w.rounds, 1, 1000, 0), Parts: r.number("--parts", w.parts, 1, 10_000, 0), PartBytes: r.size("--part-size", w.partSize),
		BothWays: w.bothWays, Order: r.choice("--order", w.order, ops.Orders()...)}}
	for _, c.M = range sweptSizes(r, "-M", f.m) {
		cases = append(cases, c)
	}
	return cases
}

func size(r *reader, flag, text string) int64 { return r.number(flag, text, 1, mostDimension, 0) }

func sweptSizes(r *reader, flag, text string) []int64 {
	if text == "" {
		return []int64{0}
	}
	return dimension(r, flag, text, 0, mostDimension)
}

func (f *benchmarkFlags) readWorkloads(r *reader, op *ops.Op) (s sizes) {
	w, text := op.Workload, f.workload.phase
	if s.everyPhase = text == "" || strings.EqualFold(text, "all"); text == "" && f.dump == "" {
		text = "all"
	}
	phases := names(r, "--"+w.PhaseKey, text, w.Phases, func(name string) (string, error) {
		return r.choice("--"+w.PhaseKey, strings.ReplaceAll(name, "_", "-"), w.Phases...), nil
	})
	for _, c := range commandFor(op).read(f, r) {
		for _, c.Phase = range phases {
			s.workloads = append(s.workloads, c)
		}
	}
	return s
}
