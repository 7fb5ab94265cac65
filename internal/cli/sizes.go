package cli

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"

	"tsbench/internal/backend"
	"tsbench/internal/matrix"
	"tsbench/ops"
)

// cpuShrink divides the default dimensions of products and workloads on the CPU.
const cpuShrink = 64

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

// impliedRanks is the number of ranks that --mesh, or --tp, --pp and --dp, call for, or 0.
func (s sizes) impliedRanks() int {
	if len(s.workloads) == 0 {
		return int(s.mesh.P * s.mesh.Q)
	}
	t := s.workloads[0].Training
	return t.TP * t.PP * t.DP
}

// fitTo shrinks the dimensions that the user left alone, if the backend is the CPU. It
// returns a sentence that says so.
func (s *sizes) fitTo(b backend.Backend, op *ops.Op) (remark string) {
	if b.Info().Placement != backend.PlacementHost {
		return ""
	}
	if s.shrinkWorkloads(op) {
		return fmt.Sprintf("On the CPU, the default number of rows is shrunk to 1/%d.", cpuShrink)
	}
	for i, values := range []*[]int64{&s.ms, &s.ns, &s.ks} {
		if s.defaults[i] {
			*values, s.defaults[i] = []int64{(*values)[0] / cpuShrink}, false
			remark = fmt.Sprintf("On the CPU, each default dimension is shrunk to 1/%d.", cpuShrink)
		}
	}
	return remark
}

// shrinkWorkloads is fitTo for the traffic of models. It reports whether it shrank any.
func (s *sizes) shrinkWorkloads(op *ops.Op) (shrunk bool) {
	s.workloads = slices.Clone(s.workloads)
	for i := range s.workloads {
		switch c := &s.workloads[i]; {
		case op.Name == "moe" && c.Experts.Tokens == 0:
			c.Experts.Tokens, shrunk = ops.DefaultExperts().Tokens/cpuShrink, true
		case op.M > 0 && c.M == 0:
			c.M, shrunk = op.M/cpuShrink, true
		}
	}
	return shrunk
}
