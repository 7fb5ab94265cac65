package bench

import (
	"fmt"
	"slices"
	"strings"

	"tsbench/internal/rates"
	"tsbench/internal/sheet/display"
	"tsbench/ops"
	"tsbench/report"
)

// part says why an entry is timed. Besides the algorithms that the user asked for, the overlap columns
// need the GEMM alone, the communication alone, and both in series. Those take turns with the rest, but
// get no row and no check.
type part int

const (
	asked part = iota
	multiplying
	communicating
	inSeries
)

// of describes the part of an algorithm.
func (p part) of(algorithm string) string {
	return algorithm + [...]string{multiplying: "'s GEMM alone", communicating: "'s communication alone", inSeries: ""}[p]
}

// parts returns the entries that a case's overlap columns need.
func (r *rank) parts(c Case, entries []*entry) (parts []*entry) {
	gemms, communications := c.Op.Halves()
	if len(running(entries)) == 0 {
		return nil
	}
	add := func(kind part, algorithm ops.Algorithm) {
		parts = append(parts, &entry{Algo: Algo{Name: algorithm.Name}, part: kind, algorithm: &algorithm})
	}
	for _, algorithm := range gemms {
		add(multiplying, algorithm)
	}
	for _, algorithm := range communications {
		if algorithm.Library && algorithm.Name != ops.NCCLBest { // which races the other modes
			continue
		}
		add(communicating, algorithm)
		if r.standsIn(running(entries), algorithm.Name) == nil {
			whole, _ := c.Op.Algorithm(algorithm.Name)
			add(inSeries, whole)
		}
	}
	return parts
}

// standsIn returns the entry that runs the named algorithm without tuning or a fault, or nil.
func (r *rank) standsIn(entries []*entry, name string) *entry {
	i := slices.IndexFunc(entries, func(e *entry) bool {
		return e.Name == name && (e.part == inSeries || e.part == asked && e.Params == nil && r.Inject.Kind == "")
	})
	if i < 0 {
		return nil
	}
	return entries[i]
}

// retireParts unloads the parts once they are timed.
func (t *trial) retireParts(e *entry) error {
	if e.part == asked {
		return nil
	}
	e.status = report.StatusUnchecked
	return t.unload(e)
}

// timed returns an entry's figures, or nil if it has none that can be trusted.
func timed(e *entry) *report.Row {
	if e == nil || len(e.timings.slowestUS) == 0 || e.status == report.StatusWrong || e.status == report.StatusError {
		return nil
	}
	var row report.Row
	e.timings.fill(&row)
	return &row
}

func faster(a, b *report.Row) bool { return a != nil && (b == nil || *a.TimeUS < *b.TimeUS) }

// fillOverlap sets a row's overlap columns, and returns what their reader should know.
func (t *trial) fillOverlap(row *report.Row) string {
	var restricted string
	if slices.ContainsFunc(t.entries, func(e *entry) bool { return e.timings.restricted }) {
		restricted = "beside communication, cuBLASLt ran a later heuristic, since its first could not start on a shared GPU"
	}
	return display.Join("; ", t.fillFromParts(row), restricted, t.shortfallsOfParts())
}

// shortfallsOfParts names the parts that failed, or lost a candidate. They have no rows that would say so.
func (t *trial) shortfallsOfParts() string {
	var notes []string
	for _, e := range t.entries {
		switch {
		case e.part == asked:
		case e.status == report.StatusError:
			notes = append(notes, fmt.Sprintf("the overlap columns leave out %s: %s", e.part.of(e.Name), strings.Join(e.notes, "; ")))
		case len(e.lost) > 0:
			notes = append(notes, fmt.Sprintf("in the overlap columns, %s %s", e.part.of(e.Name), strings.Join(e.leftOut(), "; ")))
		}
	}
	return strings.Join(notes, "; ")
}

// fillFromParts returns a note if it leaves a column empty.
func (t *trial) fillFromParts(row *report.Row) (note string) {
	var gemm, comm, serial *report.Row
	for _, e := range t.entries {
		if own := timed(e); e.part == multiplying && faster(own, gemm) {
			gemm = own
		} else if whole := timed(t.standsIn(t.entries, e.Name)); e.part == communicating && own != nil && faster(whole, serial) {
			comm, serial = own, whole
		}
	}
	for _, e := range t.entries { // one of NCCL's modes may have been luckier than the best of them
		if whole := timed(e); serial != nil && e.part == asked && t.isLibrary(e) && t.Inject.Kind == "" && faster(whole, serial) {
			serial = whole
		}
	}
	if gemm != nil {
		row.GemmUS = gemm.TimeUS
	}
	if serial == nil || gemm == nil {
		return "neither serial nor nccl ran, so there is nothing to measure overlap against"
	}
	row.CommUS, row.SerialUS, row.Speedup = comm.TimeUS, serial.TimeUS, new(*serial.TimeUS / *row.TimeUS)
	if *serial.TimeUS-*gemm.TimeUS <= noise(serial)+noise(gemm) {
		return "communication adds less to the GEMM than the noise, so overlap is left empty"
	}
	row.OverlapPct = new(rates.HiddenPct(*row.TimeUS, *gemm.TimeUS, *serial.TimeUS))
	return ""
}

// noise is half the width of a time's interval, or of its range if it has none.
func noise(row *report.Row) float64 {
	if row.CILowUS == nil {
		return max(*row.MaxUS-*row.MinUS, 2*goodInterval**row.TimeUS) / 2
	}
	return (*row.CIHighUS - *row.CILowUS) / 2
}
