package cli

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strconv"

	"tsbench/bench"
	"tsbench/internal/exit"
	"tsbench/internal/matrix"
	"tsbench/ops"
)

// partBytes is what a sweep rounds each rank's part down to, as nccl-tests does.
const partBytes = 16

// sizes is one of: shapes, a byte sweep, a matrix, or the problems of a workload.
type sizes struct {
	ms, ns, ks []int64
	defaults   [3]bool // of a product's M, N and K
	sweep      []int64
	matrix     [][]int64
	skew       float64
	pair       *ops.Pair
	mesh       ops.Mesh

	workloads  []ops.Case
	everyPhase bool // so one that has no traffic is just left out
	fit        bool // dimensions round until they divide, as a suite may ask
}

func (s sizes) count() int {
	return max(len(s.ms)*len(s.ns)*max(1, len(s.ks)), len(s.sweep), len(s.workloads), 1)
}

func (f *benchmarkFlags) readSizes(r *reader, op *ops.Op) sizes {
	if op.Product != nil {
		return f.readShapes(r, op)
	}
	if op.Primitive != nil {
		return f.readPrimitiveSizes(r, op.Primitive)
	}
	if op.Workload != nil {
		return f.readWorkloads(r, op)
	}
	s := sizes{skew: r.decimal("--skew", f.skew, 100)}
	shaped, swept := f.m+f.n != "", f.first+f.last+f.factor+f.step != ""
	switch {
	case f.matrix != "" && (shaped || swept || f.skew != ""):
		r.failf("--matrix gives every size itself, so it has no use for a shape, a sweep or --skew: leave one out")
	case shaped && swept:
		r.failf("a shape (-M, -N) and a byte sweep (-b, -e) both give the size: leave one out")
	case f.matrix != "":
		s.matrix = readMatrix(r, f.matrix)
	case swept:
		s.sweep = f.readSweep(r)
	default:
		s.ms, s.ns = dimension(r, "-M", f.m, op.M, mostBytes), dimension(r, "-N", f.n, op.N, mostBytes)
	}
	return s
}

func dimension(r *reader, flag, text string, byDefault, most int64) []int64 {
	return list(r, flag, cmp.Or(text, fmt.Sprint(byDefault)), func(item string) int64 { return r.number(flag, item, 1, most, 0) })
}

func readMatrix(r *reader, path string) [][]int64 {
	counts, err := matrix.Read(path)
	switch {
	case err != nil:
		r.failf("--matrix: %w", err)
	case len(counts) > mostRanks:
		r.failf("--matrix %s is for %d ranks, and one process runs at most %d", path, len(counts), mostRanks)
	case ops.MatrixBytes(counts) < 1 || ops.MatrixBytes(counts) > mostBytes:
		r.failf("--matrix %s has a rank move at most %d bytes: it must be from 1 byte to 4P", path, ops.MatrixBytes(counts))
	}
	return counts
}

func (f *benchmarkFlags) readSweep(r *reader) (sweep []int64) {
	first, last, step := r.size("-b", f.first), r.size("-e", f.last), r.size("-i", f.step)
	factor := r.number("-f", f.factor, 2, 1024, 2)
	switch {
	case f.factor != "" && f.step != "":
		r.failf("-f %s and -i %s both give the step between sizes: leave one out", f.factor, f.step)
	case f.first == "":
		r.failf("a sweep needs its first size: add -b, such as -b 1K")
	case f.last == "" && f.factor+f.step != "":
		r.failf("-b alone is one size, so it has no use for -f or -i: add -e, such as -e 1G")
	case f.last != "" && last < first:
		r.failf("-e %s is below -b %s: a sweep goes upward", f.last, f.first)
	case step > 0 && (last-first)/step >= mostCases:
		r.failf("-i %s makes %d sizes, and a run has at most %d cases: use a longer step", f.step, (last-first)/step+1, mostCases)
	}
	if step > 0 {
		factor = 1
	}
	for size := first; r.err == nil && size <= max(first, last); size = size*factor + step {
		sweep = append(sweep, size)
	}
	return sweep
}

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

// fitted rounds a dimension down until it divides among members. Where it can, it keeps
// an aligned dimension's parts whole vectors, without which a slower GEMM would run.
func fitted(n, members int64, aligned bool) int64 {
	const vector = 8 // elements
	if aligned && n%members != 0 && n >= vector*members {
		members *= vector
	}
	return max(n/members, 1) * members
}

func (s sizes) params() []string {
	switch {
	case s.matrix != nil:
		sum := sha256.Sum256(fmt.Append(nil, s.matrix))
		return []string{fmt.Sprintf("matrix=%x", sum[:6])}
	case s.skew != 0:
		return []string{"skew=" + strconv.FormatFloat(s.skew, 'g', -1, 64)}
	}
	return nil
}
