package cli

import (
	"cmp"
	"fmt"

	"tsbench/bench"
	"tsbench/internal/exit"
	"tsbench/ops"
	"tsbench/report"
)

// cases returns what q asks of a number of ranks. placed is the params that the
// choice of GPUs adds.
func (q *request) cases(ranks int, placed ...string) ([]bench.Case, error) {
	members := cmp.Or(q.config.GroupSize, ranks)
	if err := q.checkRanks(ranks, members); err != nil {
		return nil, err
	}
	rows := float64(q.sizes.count()) * float64(len(q.types)*len(q.reductions)*len(q.placements)*len(q.algos))
	if rows > mostCases {
		return nil, exit.Usagef("these flags make %.0f cases, and a run has at most %d: shorten a list or the sweep", rows, mostCases)
	}
	var cases []bench.Case
	seen := map[report.Case]bool{} // rounding can make two sizes the same
	for _, t := range q.types {
		for _, reduction := range q.reductions {
			c := bench.Case{Op: q.op, Algos: q.algos, Nodes: q.nodes, Params: append(q.params(ranks, members), placed...),
				Case: ops.Case{Type: t, Op: reduction, Members: members, Root: q.root}}
			sized, err := q.sizes.apply(c, q.config.Seed)
			if err != nil {
				return nil, err
			}
			for _, c := range sized {
				for _, inPlace := range q.placements {
					c.InPlace = inPlace || c.InPlace && q.op.Workload != nil
					if id := c.Identity(bench.Algo{}, ranks); !seen[id] {
						cases, seen[id] = append(cases, c), true
					}
				}
			}
		}
	}
	switch {
	case len(cases) == 0 && q.sizes.fit && q.sizes.sweep == nil: // these ranks cannot run it
	case len(cases) == 0:
		least := q.types[0].Size()
		if q.op.Splits {
			least = partBytes * int64(members)
		}
		return nil, exit.Usagef("every size rounds down to nothing: %s with %d ranks needs at least %d bytes", q.op.Name, members, least)
	case q.config.TraceFile != "" && len(cases)*len(q.algos) > 1:
		return nil, exit.Usagef("--trace writes one case, and these flags make %d: give one shape and --algo fused", len(cases)*len(q.algos))
	case q.config.DumpDir != "" && len(cases)*len(q.algos) > 1:
		return nil, exit.Usagef("--dump writes one case, and these flags make %d: give one size and one --algo", len(cases)*len(q.algos))
	}
	return cases, nil
}

func (q *request) checkRanks(ranks, members int) error {
	switch stride := q.config.GroupStride; {
	case ranks%members != 0:
		return exit.Usagef("--group-size %d does not divide %d ranks: use a divisor of %[2]d", members, ranks)
	case ranks%(members*stride) != 0:
		return exit.Usagef("--group-stride %d does not fit groups of %d into %d ranks: use a divisor of %d", stride, members, ranks, ranks/members)
	case int(q.root) >= members:
		return exit.Usagef("--root %d is not one of %d ranks: use 0 to %d", q.root, members, members-1)
	case int(q.config.Inject.Rank) >= ranks:
		return exit.Usagef("--inject names rank %d, and there are %d ranks: use 0 to %d", q.config.Inject.Rank, ranks, ranks-1)
	}
	return nil
}

// params leaves out values at their default, so that a case keeps its identity.
func (q *request) params(ranks, members int) []string {
	params := q.sizes.params()
	add := func(differs bool, key string, value any) {
		if differs {
			params = append(params, fmt.Sprint(key, "=", value))
		}
	}
	add(members != ranks, "group", members)
	add(q.config.GroupStride != 1, "stride", q.config.GroupStride)
	add(q.root != 0, "root", q.root)
	add(q.config.Cold, "cold", true)
	return params
}
