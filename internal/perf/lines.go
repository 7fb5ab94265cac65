package perf

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"tsbench/bench"
	"tsbench/internal/exit"
	"tsbench/internal/flags"
	"tsbench/internal/request"
	"tsbench/ops"
)

// partBytes is what each rank's part of a size is rounded down to.
const partBytes = 16

// A line of the table is one size, out of place and then in place. Where the size rounds
// down to nothing, the line is printed but nothing runs.
type line struct {
	bench.Case       // out of place
	count      int64 // of elements, as nccl-tests prints it
	exchange   bool  // NCCL leaves its result in place undefined
}

// benchmarkValues translates the options into the flags of tsbench's own command, with one
// size that suits every type.
func (t *test) benchmarkValues(root int) flags.Values {
	v := flags.Values{
		"format": "nccl-tests", "b": fmt.Sprint(partBytes * t.groupSize), "ranks": fmt.Sprint(t.ranks),
		"group-size": fmt.Sprint(t.groupSize), "root": fmt.Sprint(root),
		"dtype": strings.Join(flags.Words(t.types), ","), "redop": strings.Join(flags.Words(t.reductions), ","),
		"check": fmt.Sprint(t.checks), "timeout": t.timeout.String(), "inner": "1", "warmup": fmt.Sprint(t.warmup),
		// A sample of the host clock is the whole loop.
		"backend": "cuda", "clock": "host", "iters": "1", "algo": []string{ops.NCCL, ops.NCCLRegistered, ops.NCCLSymmetric}[t.registration],
	}
	if strided(t.groups) {
		v["group-stride"] = fmt.Sprint(t.groups[0].Stride)
	}
	if t.onCPU() {
		v["clock"], v["iters"], v["algo"] = "", fmt.Sprint(min(t.loop.Iterations, 1_000_000)), ops.Auto
		v["warmup"] = fmt.Sprint(t.warmup + 1) // nccl-tests makes one more call just before it times, as the GPU's loop does
	} else if t.firstDevice >= 0 {
		var devices []int
		for i := range t.threads * t.gpus {
			devices = append(devices, t.firstDevice+i)
		}
		v["devices"] = strings.Join(flags.Words(devices), ",")
	}
	maps.Copy(v, t.own)
	if t.checks > 0 { // a skipped row fails anyway, and only an exchange in place is left unchecked, as in nccl-tests
		delete(v, "strict")
	}
	if strings.EqualFold(v["backend"], "auto") { // which would let a machine without a driver pass
		v["backend"] = "cuda"
	}
	return v
}

func (t *test) request(root int) (request.Request, error) {
	q, err := t.benchmark.Parse(t.benchmarkValues(root), t.launch.Start())
	if !strided(t.groups) {
		q = q.InGroups(t.groupSize, 1, t.groups)
	}
	return q, err
}

// lines lists one cycle in nccl-tests' order: by type, reduction, root and size.
func (t *test) lines(at request.Site) (lines []line, err error) {
	templates, err := t.templates(at)
	if err == nil {
		err = t.traffic.check(t.groupSize, t.options)
	}
	if err != nil {
		return nil, err
	}
	sizes := t.sizes(request.MaxCases)
	if 2*len(templates)*len(sizes) > request.MaxCases {
		return nil, exit.Usagef("these flags make over %d cases: use -f 2 or a longer -i", request.MaxCases)
	}
	for _, c := range templates {
		exchange := isExchange(c)
		c.Algos = slices.Clone(c.Algos)
		c.Algos[0].Tuning.NCCL.AnyKernel = t.own["algo"] == "" // -R registers the buffers, and leaves the kernel to NCCL
		for _, size := range sizes {
			lines = append(lines, t.lineAt(c, size, exchange))
		}
	}
	if !slices.ContainsFunc(lines, func(l line) bool { return l.Bytes > 0 }) {
		cure := fmt.Sprintf("raise -e to %d or more", partBytes*t.groupSize*t.groupSize)
		if t.traffic.file != nil {
			cure = fmt.Sprintf("some pair in the matrix file needs %d bytes or more, once scaled", partBytes)
		}
		return nil, exit.Usagef("every size rounds down to nothing, so nothing would be tested: %s", cure)
	}
	return lines, nil
}

// templates returns a case for each type, reduction and root.
func (t *test) templates(at request.Site) (templates []bench.Case, err error) {
	first, last := 0, 0
	if t.Op().Rooted {
		first, last = max(t.root, 0), t.root
	}
	if last == everyRoot {
		last = t.groupSize - 1
	}
	if g := t.groups[0]; !strided(t.groups) {
		at = at.With(fmt.Sprintf("spacing=%d:%d:%d", g.Stride, g.Run, g.Gap))
	}
	if t.loop.Aggregate > 1 {
		at = at.With(fmt.Sprint("aggregate=", t.loop.Aggregate))
	}
	var byRoot [][]bench.Case
	for root := first; root <= last; root++ {
		q, err := t.request(root)
		if err != nil {
			return nil, err
		}
		cases, err := q.Cases(at)
		if err != nil {
			return nil, err
		}
		byRoot = append(byRoot, slices.DeleteFunc(cases, func(c bench.Case) bool { return c.InPlace }))
	}
	for i := range byRoot[0] {
		for _, cases := range byRoot {
			templates = append(templates, cases[i])
		}
	}
	return templates, nil
}

func (t *test) lineAt(c bench.Case, size int64, exchange bool) line {
	element, parts := c.Type.Size(), int64(1)
	c.Bytes = size / element * element
	if c.Op.Splits {
		parts = int64(c.Members)
		c.Bytes = size / parts / partBytes * partBytes * parts
	}
	count := c.Bytes / parts / element
	if c.Op.Irregular {
		c.Matrix = t.traffic.matrix(c.Members, c.Bytes)
		c.Bytes, c.Params = ops.MatrixBytes(c.Matrix), slices.Concat(c.Params, t.traffic.params(c.Matrix))
	}
	if t.traffic.file != nil {
		count = 0
	}
	return line{c, count, exchange}
}

func isExchange(c bench.Case) bool {
	c.InPlace = true
	nccl, err := c.Op.Algorithm(ops.NCCL)
	if err == nil {
		_, err = c.Op.Plan(nccl, c.Case, ops.Target{Slices: 1}, ops.Tuning{})
	}
	return err != nil
}

// cases returns what a line runs. nccl-tests also times an exchange in place, where NCCL
// leaves the result undefined, and does not check it.
func (l line) cases() []bench.Case {
	if l.Bytes == 0 {
		return nil
	}
	inPlace := l.Case
	inPlace.InPlace, inPlace.Algos = true, slices.Clone(l.Algos)
	inPlace.Algos[0].Tuning.Unchecked = l.exchange
	return []bench.Case{l.Case, inPlace}
}
