package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"tsbench/bench"
	"tsbench/internal/plan"
	"tsbench/ops"
)

// primitiveFlags belong to the one-sided commands.
type primitiveFlags struct{ pair, scope, blocks, signal, bits, from string }

// defaultBlocks lets p2p fill a link, and the others show what one block can do.
func defaultBlocks(p *ops.Primitive) string {
	if p.Matrix {
		return "all"
	}
	return "1"
}

func (f *benchmarkFlags) primitiveFlags(op *ops.Op) []cli.Flag {
	l, p, own := flagList{category: "1. The problem"}, op.Primitive, &f.primitive
	if p.Scopes != nil {
		first, last := defaultSweep(p)
		l.text(&f.first, "the first `SIZE` in bytes; alone, the only one", first, "b", "minbytes")
		l.text(&f.last, "the last `SIZE`", last, "e", "maxbytes")
		l.text(&f.factor, "the `FACTOR` between sizes", "2", "f", "stepfactor")
		l.text(&f.step, "or the step between them, a `SIZE`", "", "i", "stepbytes")
		l.text(&own.scope, "who issues a transfer, a list of `SCOPES` or all: "+spaced(p.Scopes), "block", "scope")
		l.text(&own.blocks, "share it among `N` blocks, or all; a list sweeps", defaultBlocks(p), "blocks")
	} else if p.Paired {
		l.text(&own.bits, "the flag has so many `BITS`: 64, 32, or both", "64", "bits")
	}
	if p.Paired {
		l.text(&own.pair, "run one `PAIR` of ranks alone: 0,1", "every rank with the next", "pair")
	}
	if p.Signals {
		l.text(&own.signal, "`HOW` a flag changes: set, add, or both", "set", "signal")
	}
	if p.Streams {
		l.text(&own.from, "`WHO` signals: kernel, stream, or both", "kernel", "from")
	}
	l.text(&f.algo, "the algorithm's `NAME`; there is only one", "auto", "algo")
	return l.flags
}

func defaultSweep(p *ops.Primitive) (first, last string) {
	if p.Matrix {
		return "64M", ""
	}
	return "2K", "4M"
}

func (f *benchmarkFlags) readPrimitiveSizes(r *reader, p *ops.Primitive) (s sizes) {
	switch {
	case p.Scopes != nil:
		swept := *f
		if first, last := defaultSweep(p); f.first == "" {
			swept.first, swept.last = first, cmp.Or(f.last, last)
		}
		s.sweep = swept.readSweep(r)
	case p.Paired:
		for _, bits := range words(r, "--bits", f.primitive.bits, "64", "32") {
			s.sweep = append(s.sweep, map[string]int64{"64": 8, "32": 4}[bits])
		}
	default:
		s.sweep = []int64{0}
	}
	if text := f.primitive.pair; text != "" {
		ranks := list(r, "--pair", text, func(item string) int { return r.count("--pair", item, 0, f.mostRanks()-1, 0) })
		if len(ranks) != 2 || strings.Count(text, ",") != 1 {
			r.failf("--pair %s is not two different ranks, such as 0,1", text)
			return s
		}
		s.pair = &ops.Pair{From: plan.Member(ranks[0]), To: plan.Member(ranks[1])}
	}
	return s
}

// words reads a list of choices. "both" and "all" give every one, and empty text the first.
func words[T ~string](r *reader, flag, text string, all ...T) []T {
	if strings.EqualFold(text, "both") {
		return all
	}
	return names(r, flag, text, all, func(word string) (T, error) {
		if !slices.Contains(all, T(strings.ToLower(word))) {
			return "", fmt.Errorf("%q is unknown; choose from %s", word, spaced(all))
		}
		return T(strings.ToLower(word)), nil
	})
}

// tunePrimitives repeats each algorithm for every combination of the listed settings.
func (f *benchmarkFlags) tunePrimitives(r *reader, p *ops.Primitive, algos []bench.Algo) []bench.Algo {
	own := f.primitive
	vary := func(key, usual string, values []string, set func(*ops.Tuning, string) (possible bool)) {
		var varied []bench.Algo
		for _, algo := range algos {
			for _, value := range values {
				one := algo
				if value != usual {
					one.Params = append(slices.Clone(one.Params), key+"="+value)
				}
				if set(&one.Tuning, value) {
					varied = append(varied, one)
				}
			}
		}
		if algos = varied; algos == nil {
			r.failf("--%s %s does not go with the other flags: the copy engine has no blocks, and a stream cannot add", key, strings.Join(values, ","))
		}
	}
	if p.Scopes != nil {
		var scopes []string
		for _, scope := range words(r, "--scope", own.scope, p.Scopes...) {
			scopes = append(scopes, string(scope))
		}
		vary("scope", string(ops.Block), scopes, func(t *ops.Tuning, scope string) bool {
			t.Scope = ops.Scope(scope)
			return true
		})
		count := func(text string) int {
			if text == "all" {
				return ops.AllBlocks
			}
			return r.count("--blocks", text, 1, 1024, 0)
		}
		blocks := list(r, "--blocks", cmp.Or(own.blocks, defaultBlocks(p)), func(item string) string {
			return strings.Replace(fmt.Sprint(count(item)), fmt.Sprint(ops.AllBlocks), "all", 1)
		})
		engine := slices.IndexFunc(algos, func(a bench.Algo) bool { return a.Tuning.Scope == ops.CE })
		var blockless []bench.Algo
		if engine >= 0 && (len(algos) > 1 || own.blocks == "") { // the copy engine runs once
			blockless = append(blockless, algos[engine])
			algos = slices.Delete(algos, engine, engine+1)
		}
		if len(algos) > 0 {
			vary("blocks", defaultBlocks(p), blocks, func(t *ops.Tuning, blocks string) bool {
				t.Blocks = count(blocks)
				return t.Scope != ops.CE
			})
		}
		algos = append(algos, blockless...)
	}
	vary("signal", "set", words(r, "--signal", own.signal, "set", "add"), func(t *ops.Tuning, how string) bool {
		t.Add = how == "add"
		return true
	})
	vary("from", "kernel", words(r, "--from", own.from, "kernel", "stream"), func(t *ops.Tuning, who string) bool {
		t.FromStream = who == "stream"
		return !t.FromStream || !t.Add
	})
	return algos
}
