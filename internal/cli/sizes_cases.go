package cli

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"tsbench/bench"
	"tsbench/internal/exit"
	"tsbench/internal/plan"
	"tsbench/ops"
)

// partBytes is what a sweep rounds each rank's part down to, as nccl-tests does.
const partBytes = 16

// apply returns a copy of a case at each size.
func (s sizes) apply(c bench.Case, seed uint64) (cases []bench.Case, err error) {
	if c.Op.Product != nil {
		return s.shapes(c)
	}
	if c.Op.Primitive != nil {
		return s.primitives(c)
	}
	if c.Op.Workload != nil {
		return s.completeWorkloads(c, seed)
	}
	members := int64(c.Members)
	add := func(units, unitBytes int64) {
		sized := c
		if sized.Bytes = units * unitBytes; c.Op.Irregular {
			sized.Matrix = ops.SkewedMatrix(c.Members, units, unitBytes, s.skew, seed)
			sized.Bytes = ops.MatrixBytes(sized.Matrix)
		}
		cases = append(cases, sized)
	}
	if s.matrix != nil {
		if len(s.matrix) != c.Members {
			return nil, exit.Usagef("--matrix is for %d ranks, and a group has %d: use -g %[1]d", len(s.matrix), c.Members)
		}
		c.Matrix, c.Bytes = s.matrix, ops.MatrixBytes(s.matrix)
		return []bench.Case{c}, nil
	}
	for _, size := range s.sweep {
		if c.Op.Splits && size >= members*partBytes {
			add(size/members/partBytes*members, partBytes)
		} else if !c.Op.Splits && size >= c.Type.Size() {
			add(size/c.Type.Size(), c.Type.Size())
		}
	}
	for _, m := range s.ms {
		if c.Op.Splits && s.fit {
			m = fitted(m, members, false)
		}
		if err := ops.Divides("-M", m, members, "ranks"); c.Op.Splits && err != nil {
			return nil, exit.Usagef("%w", err)
		}
		for _, n := range s.ns {
			if m > mostBytes/n/c.Type.Size() {
				return nil, exit.Usagef("-M %d by -N %d overflows: a size is at most 4 PiB", m, n)
			}
			c.M, c.N = m, n
			add(m, n*c.Type.Size())
		}
	}
	return cases, nil
}

// shapes returns a copy of a product's case at each shape.
func (s sizes) shapes(c bench.Case) (cases []bench.Case, err error) {
	if product := c.Op.Product; product.OnMesh {
		squarest := ops.Squarest(c.Members)
		switch c.Mesh = cmp.Or(s.mesh, squarest); {
		case c.Mesh.P*c.Mesh.Q != int64(c.Members):
			return nil, exit.Usagef("--mesh %s has %d ranks, and there are %d: use --mesh %s, or -g %[2]d", c.Mesh, c.Mesh.P*c.Mesh.Q, c.Members, squarest)
		case product.Square && c.Mesh.P != c.Mesh.Q && s.fit:
			return nil, nil
		case product.Square && c.Mesh.P != c.Mesh.Q:
			side := int(math.Sqrt(float64(c.Members)))
			return nil, exit.Usagef("%s needs a square number of ranks, and there are %d: use -g %d or %d, or run summa", c.Op.Name, c.Members, side*side, (side+1)*(side+1))
		case c.Mesh != squarest:
			c.Params = append(slices.Clone(c.Params), fmt.Sprint("mesh=", c.Mesh))
		}
	}
	if err := s.divide(c); err != nil {
		return nil, exit.Usagef("%w", err)
	}
	for _, c.N = range s.ns {
		for _, c.K = range s.ks {
			for _, c.M = range s.ms {
				if max(c.M*c.N, c.M*c.K, c.N*c.K) > mostBytes/c.Type.Size() {
					return nil, exit.Usagef("%d x %d x %d overflows: a matrix is at most 4 PiB", c.M, c.N, c.K)
				}
				c.Bytes = c.Op.Product.Bytes(c.Case)
				cases = append(cases, c)
			}
		}
	}
	return cases, nil
}

// divide shows that a product's dimensions divide as it needs, or makes them fit.
func (s *sizes) divide(c bench.Case) error {
	what := [3]string{"ranks", "ranks", "ranks"}
	if c.Op.Product.OnMesh {
		what = [3]string{"rows of the mesh", "columns of the mesh", "panels"}
	}
	for i, parts := range c.Op.Product.Parts(c.Case) {
		values := []*[]int64{&s.ms, &s.ns, &s.ks}[i]
		*values = slices.Clone(*values)
		for at, n := range *values {
			if s.fit {
				(*values)[at] = fitted(n, parts, i > 0)
			} else if err := ops.Divides("-"+"MNK"[i:i+1], n, parts, what[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

// primitives returns a copy of a one-sided case at each size and, for a matrix, each pair.
func (s sizes) primitives(c bench.Case) (cases []bench.Case, err error) {
	switch p := s.pair; {
	case c.Members < 2:
		return nil, exit.Usagef("%s needs a rank to work with: use -g 2 or more", c.Op.Name)
	case p != nil && int(max(p.From, p.To)) >= c.Members:
		return nil, exit.Usagef("--pair %d,%d is not among %d ranks: use 0 to %d", p.From, p.To, c.Members, c.Members-1)
	case c.Op.Primitive.Matrix && c.Members*c.Members*(len(s.sweep)+1) > mostCases:
		return nil, exit.Usagef("%d ranks have too many pairs for a run of at most %d cases: use fewer ranks or sizes", c.Members, mostCases)
	}
	add := func(c bench.Case, pair *ops.Pair, params ...string) {
		if c.Pair = pair; pair != nil {
			c.Params = append(slices.Concat(c.Params, params), fmt.Sprintf("pair=%d,%d", pair.From, pair.To))
		}
		cases = append(cases, c)
	}
	eachPair := func(do func(from, to plan.Member)) {
		for i := range c.Members * c.Members {
			if from, to := plan.Member(i/c.Members), plan.Member(i%c.Members); from != to {
				do(from, to)
			}
		}
	}
	c.FlagOnly = c.Op.Primitive.Scopes == nil
	for _, c.Bytes = range s.sweep {
		if !c.Op.Primitive.Matrix {
			add(c, s.pair)
			continue
		}
		eachPair(func(from, to plan.Member) {
			if add(c, &ops.Pair{From: from, To: to}); from < to {
				add(c, &ops.Pair{From: from, To: to, Both: true}, "direction=both")
			}
		})
	}
	if c.Op.Primitive.Matrix {
		c.FlagOnly, c.Bytes, c.Algos = true, plan.FlagBytes, []bench.Algo{{Name: c.Algos[0].Name}}
		eachPair(func(from, to plan.Member) { add(c, &ops.Pair{From: from, To: to}, "measure=latency") })
	}
	return cases, nil
}

// completeWorkloads returns a copy of a case for each of a workload's sizes and phases.
func (s sizes) completeWorkloads(c bench.Case, seed uint64) (cases []bench.Case, err error) {
	for _, problem := range s.workloads {
		problem.Type, problem.Members, problem.Training.Seed = c.Type, c.Members, seed
		if a, e, members := &problem.Attention, &problem.Experts, int64(c.Members); s.fit {
			a.Seq, a.Heads = fitted(cmp.Or(a.Seq, ops.DefaultAttention().Seq), members, false), fitted(cmp.Or(a.Heads, ops.DefaultAttention().Heads), members, false)
			e.Count = fitted(cmp.Or(e.Count, ops.DefaultExperts().Count), members, false)
		}
		sized := c
		sized.Case, err = c.Op.Workload.Complete(problem)
		switch {
		case errors.Is(err, ops.ErrNoTraffic) && (s.fit || s.everyPhase && c.Members > 1):
		case err != nil:
			return nil, exit.Usagef("%w", err)
		default:
			sized.Params = slices.Concat(c.Params, c.Op.Workload.Params(sized.Case))
			cases = append(cases, sized)
		}
	}
	return cases, s.unusedSetting(cases)
}

// unusedSetting refuses a setting of mixed that none of the cases has kept.
func (s sizes) unusedSetting(cases []bench.Case) error {
	given, d := s.workloads[0].Training, ops.DefaultTraining()
	for _, setting := range []struct {
		flag    string
		changed func(ops.Training) bool
	}{
		{"--both-ways", func(t ops.Training) bool { return t.BothWays }},
		{"--parts", func(t ops.Training) bool { return cmp.Or(t.Parts, d.Parts) != d.Parts }},
		{"--part-size", func(t ops.Training) bool { return cmp.Or(t.PartBytes, d.PartBytes) != d.PartBytes }},
		{"--order", func(t ops.Training) bool { return cmp.Or(t.Order, d.Order) != d.Order }},
	} {
		if !s.fit && setting.changed(given) && !slices.ContainsFunc(cases, func(c bench.Case) bool { return setting.changed(c.Training) }) {
			return exit.Usagef("with these phases and ranks, no traffic has a use for %s: leave it out", setting.flag)
		}
	}
	return nil
}

// fitted rounds a dimension down until it divides among members. Where it can, it keeps
// an aligned dimension's parts whole vectors, without which a slower GEMM would run.
func fitted(n, members int64, aligned bool) int64 {
	const vector = 8 // elements
	if aligned && n%members != 0 && n >= vector*members {
		members *= vector
	}
	return max(n/members, 1) * members
}
