package report

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"tsbench/internal/names"
	"tsbench/internal/sheet/display"
)

// ncclLine lays out the two header lines and every row, in nccl-tests' widths.
const (
	ncclLine = "%s%11s  %12s  %8s  %6s  %6s%s%s\n"
	ncclHalf = "  %7s  %6s  %6s  %6s"
)

// ncclSize is one line of the log: out of place, then in place. Either may be nil.
type ncclSize [2]*Row

func (s ncclSize) row() *Row { return cmp.Or(s[0], s[1]) }

type ncclTestsWriter struct {
	out   io.Writer
	run   Run
	sizes []ncclSize // the open test, held back because its header gives its range
}

// NewNCCLTests returns a Writer of nccl-tests' text format. Each batch should be
// one algorithm at one size: the out-of-place row, the in-place row, or both.
// A test is written when the next begins, or when the Writer is closed.
func NewNCCLTests(out io.Writer) Writer { return &ncclTestsWriter{out: out} }

func (n *ncclTestsWriter) Write(run Run, rows []Row) error {
	rows = withoutDetail(rows)
	for i := range rows {
		r := &rows[i]
		if len(n.sizes) > 0 {
			first := n.sizes[0].row()
			if sectionOf(*first) != sectionOf(*r) || first.Algo != r.Algo || first.Params != r.Params {
				if err := n.Close(); err != nil {
					return err
				}
			}
		}
		n.run = run
		last := len(n.sizes) - 1
		switch {
		case !r.InPlace:
			n.sizes = append(n.sizes, ncclSize{r, nil})
		case last >= 0 && n.sizes[last][1] == nil && n.sizes[last][0].SizeBytes == r.SizeBytes:
			n.sizes[last][1] = r
		default:
			n.sizes = append(n.sizes, ncclSize{nil, r})
		}
	}
	return nil
}

// Close writes the open test.
func (n *ncclTestsWriter) Close() error {
	if len(n.sizes) == 0 {
		return nil
	}
	var buf bytes.Buffer
	var rows []Row
	for _, s := range n.sizes {
		for _, r := range s {
			if r != nil {
				rows = append(rows, *r)
			}
		}
	}
	n.writeHeader(&buf, rows)
	for _, s := range n.sizes {
		writeNCCLSize(&buf, s)
	}
	writeNCCLFooter(&buf, rows)
	n.sizes = nil
	_, err := buf.WriteTo(n.out)
	return err
}

func (n *ncclTestsWriter) writeHeader(buf *bytes.Buffer, rows []Row) {
	first, machine := rows[0], n.run.Machine
	fmt.Fprintf(buf, "# tsbench %s\n", display.OneLine(display.Join(" ", first.Version, "algo", first.Algo, first.Params)))
	if text := placementText(first); text != "" {
		fmt.Fprintf(buf, "# %s\n", text)
	}
	if first.Fault != "" {
		fmt.Fprintf(buf, "# The fault %s is injected.\n", display.OneLine(first.Fault))
	}
	fmt.Fprintf(buf, "# Collective test starting: %s\n", names.NCCLTestsProgram(first.Op))

	perProcess := first.Ranks
	if len(machine.Ranks) > 0 {
		perProcess = 0
		for _, place := range machine.Ranks {
			if place.Host == machine.Ranks[0].Host && place.PID == machine.Ranks[0].PID {
				perProcess++
			}
		}
	}
	validation, graph, iters := 0, 0, 0
	for _, r := range rows {
		iters = max(iters, r.Samples)
		if r.Wrong != nil {
			validation = 1
		}
		if r.Clock == "graph" {
			graph = 1
		}
	}
	bySize := func(a, b Row) int { return cmp.Compare(a.SizeBytes, b.SizeBytes) }
	fmt.Fprintf(buf, "# nThread 1 nGpus %d minBytes %d maxBytes %d step: %s iters: %d validation: %d graph: %d\n",
		perProcess, slices.MinFunc(rows, bySize).SizeBytes, slices.MaxFunc(rows, bySize).SizeBytes,
		ncclStep(n.sizes), iters, validation, graph)

	buf.WriteString("#\n# Using devices\n")
	size, stride := param(first, "group", len(machine.Ranks)), param(first, "stride", 1)
	for rank, place := range machine.Ranks {
		gpu := GPU{Name: first.Device, BusID: "0000:00:00"}
		if i := slices.IndexFunc(machine.GPUs, func(g GPU) bool { return g.UUID == place.GPU }); i >= 0 {
			gpu = machine.GPUs[i]
		}
		bus, _, _ := strings.Cut(strings.ToLower(gpu.BusID), ".")
		fmt.Fprintf(buf, "#  Rank %2d Group %2d Pid %6d on %10s device %2d [%s] %s\n",
			rank, rank/(size*stride)*stride+rank%stride, place.PID, display.OneLine(place.Host), gpu.Index, bus[max(len(bus)-len("0000:00:00"), 0):], display.OneLine(gpu.Name))
	}
	fmt.Fprintf(buf, "#\n#%74s%31s\n", "out-of-place", "in-place")
	titles := fmt.Sprintf(ncclHalf, "time", "algbw", "busbw", "#wrong")
	units := fmt.Sprintf(ncclHalf, "(us)", "(GB/s)", "(GB/s)", "")
	fmt.Fprintf(buf, ncclLine, "#", "size", "count", "type", "redop", "root", titles, titles)
	fmt.Fprintf(buf, ncclLine, "#", "(B)", "(elements)", "", "", "", units, units)
}

// param returns a count among a row's params.
func param(r Row, key string, usual int) int {
	for pair := range strings.FieldsSeq(r.Params) {
		if text, ok := strings.CutPrefix(pair, key+"="); ok {
			if n, err := strconv.Atoi(text); err == nil && n > 0 {
				return n
			}
		}
	}
	return usual
}

// ncclStep describes the sweep by its last step, which rounding disturbs least.
func ncclStep(sizes []ncclSize) string {
	if len(sizes) < 2 {
		return "0(bytes)"
	}
	size := func(fromEnd int) int64 { return sizes[len(sizes)-1-fromEnd].row().SizeBytes }
	even := len(sizes) > 2 && size(0)-size(1) == size(1)-size(2)
	if !even && size(1) > 0 && size(0)/size(1) >= 2 {
		return fmt.Sprintf("%d(factor)", size(0)/size(1))
	}
	return fmt.Sprintf("%d(bytes)", size(0)-size(1))
}

func writeNCCLSize(buf *bytes.Buffer, s ncclSize) {
	if r := s.row(); ncclMeasured(s[0]) || ncclMeasured(s[1]) {
		root := -1
		if r.Detail.Root != nil {
			root = *r.Detail.Root
		}
		fmt.Fprintf(buf, ncclLine, " ", fmt.Sprint(r.SizeBytes), fmt.Sprint(r.Detail.Count), names.NCCLTestsType(r.DType),
			cmp.Or(r.RedOp, "none"), fmt.Sprint(root), ncclFigures(s[0]), ncclFigures(s[1]))
	}
	// Scripts find the header by the words "out-of-place" and "in-place", so
	// these comments avoid them.
	for i, where := range []string{"out of place", "in place"} {
		if r := s[i]; r != nil && (r.Note != "" || !ncclMeasured(r)) {
			fmt.Fprintf(buf, "# %s\n", display.OneLine(display.Join(": ", fmt.Sprintf("At %d B %s", r.SizeBytes, where), string(r.Status), r.Note)))
		}
	}
}

func ncclMeasured(r *Row) bool {
	return r != nil && (timed(*r) || r.Status == StatusWrong)
}

func ncclFigures(r *Row) string {
	const none = "N/A"
	if !ncclMeasured(r) {
		return fmt.Sprintf(ncclHalf, none, none, none, none)
	}
	us := none
	for _, format := range []string{"%.0f", "%.1f", "%.2f"} { // as many decimals as fit
		if text := display.Optional(format, r.TimeUS); text != "" && (us == none || len(text) <= 7) {
			us = text
		}
	}
	busbw, wrong := cmp.Or(display.Optional("%.2f", r.BusBWGBs), none), none
	if r.Ranks == 1 && r.AlgBWGBs != nil {
		busbw = "0.00" // nothing crosses a bus, and scripts expect a number
	}
	if r.Wrong != nil {
		wrong = fmt.Sprint(*r.Wrong)
	}
	return fmt.Sprintf(ncclHalf, us, cmp.Or(display.Optional("%.2f", r.AlgBWGBs), none), busbw, wrong)
}

// writeNCCLFooter says OK only if something ran and nothing failed: it is the
// line that health checks look for.
func writeNCCLFooter(buf *bytes.Buffer, rows []Row) {
	failed, measured, sum := 0, 0, 0.0
	for _, r := range rows {
		if r.Status.Failed() {
			failed++
		}
		if ncclMeasured(&r) {
			measured++
			if display.Finite(r.BusBWGBs) {
				sum += *r.BusBWGBs
			}
		}
	}
	verdict := "OK"
	if failed > 0 || measured == 0 {
		verdict = "FAILED"
	}
	fmt.Fprintf(buf, "# Out of bounds values : %d %s\n", failed, verdict)
	fmt.Fprintf(buf, "# Avg bus bandwidth    : %.6g \n", sum/float64(max(measured, 1)))
	fmt.Fprintf(buf, "#\n# Collective test concluded: %s\n#\n\n", names.NCCLTestsProgram(rows[0].Op))
}
