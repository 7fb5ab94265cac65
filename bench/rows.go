package bench

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"tsbench/internal/backend"
	"tsbench/internal/rates"
	"tsbench/internal/sheet/display"
	"tsbench/ops"
	"tsbench/report"
)

// Identity is the case of the row that an algorithm gets in a run of so many ranks.
func (c Case) Identity(algo Algo, ranks int) report.Case {
	id := report.Case{
		Op: c.Op.Name, Algo: algo.Name, DType: c.Type.String(), InPlace: c.InPlace,
		Params: strings.Join(slices.Sorted(slices.Values(slices.Concat(c.Params, algo.Params))), " "),
		M:      c.M, N: c.N, K: c.K, SizeBytes: c.Bytes, Ranks: ranks, Nodes: max(1, c.Nodes),
	}
	if c.Op.Reduces {
		id.RedOp = c.Case.Op.String()
	}
	return id
}

// Detail is the part of a row's detail that follows from its case.
func (c Case) Detail() report.Detail {
	detail := report.Detail{Count: c.Bytes / c.Type.Size()}
	if c.Op.Splits && !c.Op.Irregular {
		detail.Count /= int64(c.Members)
	}
	if c.Op.Rooted {
		detail.Root = new(int(c.Root))
	}
	return detail
}

// Variant is the algorithm's name with the user's settings.
func (a Algo) Variant() string {
	return strings.Join(append([]string{a.Name}, slices.Sorted(slices.Values(a.Params))...), " ")
}

// rows returns a row for each entry that is finished. Only a rank with a recorder calls it.
func (t *trial) rows() (rows []report.Row) {
	var rivals []rival
	var leftOut []string // the reasons given so far
	for _, e := range t.entries {
		if e.twin != nil {
			measured := *e.twin
			measured.Algo, e = e.Algo, &measured
		}
		switch reason := strings.Join(e.notes, "; "); {
		case e.status == "" || e.part != asked:
		case e.status == report.StatusSkipped && e.Optional && t.entries[0].status != report.StatusSkipped:
			if !t.isLibrary(e) || !slices.Contains(leftOut, reason) { // NCCL's modes mostly fail together
				t.rec.note(fmt.Sprintf("%s is left out: %s", e.Name, reason))
			}
			if t.isLibrary(e) {
				leftOut = append(leftOut, reason)
			}
		default:
			row := t.row(e)
			for group, row := range append([]report.Row{row}, t.groupRows(e, row)...) {
				rows = append(rows, row)
				rivals = append(rivals, rival{group: group, library: t.isLibrary(e), usual: e.Name == ops.NCCL && !e.Tuning.NCCL.Forced()})
			}
		}
	}
	compareWithNCCL(rows, rivals)
	return rows
}

// blankRow says what e is and where it runs, and nothing of how it went.
func (t *trial) blankRow(e *entry) report.Row {
	row := report.Row{
		RunID: t.Run.ID, Timestamp: t.started.UTC().Truncate(time.Second), Version: t.Run.Version, Label: t.Run.Label,
		Case:    t.c.Identity(e.Algo, t.info.Ranks),
		Backend: t.info.Name, Placement: t.info.Placement, Host: t.machine.Host, Device: t.info.Device,
		Driver: t.machine.Driver, Clock: string(t.clockFor(e.chosen.plan)),
		Variant: e.Variant(), Detail: t.c.Detail(),
	}
	if t.Inject.Kind != "" {
		row.Fault = fmt.Sprintf("%s:%d", t.Inject.Kind, t.Inject.Rank)
	}
	if e.Name == ops.Auto || e.Name == ops.NCCLBest {
		row.Chosen = e.chosen.name
	}
	if e.chosen.plan != nil {
		row.Library, row.Config = e.about.library, display.Join(" ", e.about.config, e.config)
	}
	if e.chosen.plan != nil && t.info.Placement != backend.PlacementHost {
		row.Config = display.Join(" ", row.Config, cmp.Or(e.chosen.plan.GemmConfig(), e.chosen.plan.Schedule))
	}
	if t.untuned(e.chosen.plan) {
		row.Config += " " + report.Untuned
	}
	if row.Library == "" && e.chosen.plan != nil && (e.chosen.plan.Needs().Library || t.crossesNodes(t.c)) {
		row.Library, _ = t.backend.Library()
	}
	if version := t.machine.Libraries["cublaslt"]; version != "" && e.chosen.plan != nil && e.chosen.plan.Needs().CuBLAS {
		row.Library = strings.TrimPrefix(row.Library+", cuBLASLt "+version, ", ")
	}
	if e.Plugin != "" {
		t.describePlugin(e, &row)
	}
	return row
}

func (t *trial) row(e *entry) report.Row {
	row := t.blankRow(e)
	row.Status, row.Wrong = e.status, e.wrong
	var notes []string
	if e.status != report.StatusError && e.status != report.StatusSkipped { // which have their own reason
		notes = e.leftOut()
	}
	notes = append(notes, e.notes...)
	if e.chosen.plan != nil {
		if e.chosen.plan.ViaHost() && !t.NoPeers && e.chosen.name != ops.Staged { // the flag or the name would say so
			notes = append(notes, "through pinned host memory")
		}
		notes = append(notes, e.chosen.plan.Note)
	}
	if t.untuned(e.chosen.plan) {
		notes = append(notes, "fused is not tuned for this chip, which runs only the plain GEMM kernel")
	}
	if t.Inject.Kind != "" {
		notes = slices.Insert(notes, 0, t.Inject.String())
	}
	if e.status.Measured() || e.status == report.StatusWrong {
		row.Inner = e.inner
		e.timings.fill(&row)
		t.fillRates(&row)
		switch {
		case row.LimitPct == nil || *row.LimitPct <= 100:
		case t.hostLink != nil:
			notes = append(notes, overLinkNote)
		case t.onLinks() && t.c.Op.Reduces && e.chosen.plan.Needs().Library:
			notes = append(notes, overLimitNote)
		}
		if t.c.Op.Overlaps() {
			notes = append(notes, t.fillOverlap(&row))
		}
		notes = append(notes, t.cachedBNote())
		if e.timings.ungated {
			notes = append(notes, "the batch was too long to queue in advance, so the time may include launches")
		}
	}
	if row.SlowestRank != nil {
		row.SlowestHost = t.machine.Ranks[*row.SlowestRank].Host
	}
	row.Note = strings.Join(slices.DeleteFunc(notes, func(note string) bool { return note == "" }), "; ")
	return row
}

// fillRates also sets the share of the machine's ceiling that a row reached.
func (t *trial) fillRates(row *report.Row) {
	if !rates.Fill(row, t.c.Op, t.c.Case) || !t.exceedsCache(t.c) {
		return
	}
	if t.hostLink != nil {
		toHost, fromHost := t.hostLinkBytes(t.c)
		row.LimitPct = new(100 * hostLinkSeconds(*t.hostLink, toHost, fromHost) / (*row.TimeUS / 1e6))
	}
	if t.ceiling == 0 || t.onHostLink() {
		return
	}
	bytes := t.c.Op.BusBytes(t.c.Case)
	if !t.onLinks() {
		bytes = float64(t.c.Op.Traffic(t.c.Case)) * float64(t.groups())
	}
	row.LimitPct = new(100 * (bytes / (*row.TimeUS / 1e6)) / t.ceiling)
}
