package nccllog

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"tsbench/internal/names"
	"tsbench/report"
)

// convert makes the runs of the index-th sweep of a file. There are several
// where the table repeats its cases, since a run has each case once.
func (s *sweep) convert(index int, opt Options) ([]Run, error) {
	if s.cpuTime {
		return nil, errors.New("its time column is the host's time to launch (-C 1), not the collective's: run the test without -C")
	}
	if s.sideBySide {
		return nil, errors.New("its header has more than two time columns, as if tables stood side by side: put them one below the other")
	}
	s.dropUnusable()
	if len(s.results) == 0 {
		return nil, nil
	}
	c, ranks, err := s.identify(opt)
	if err != nil {
		return nil, err
	}
	run, shared := s.describe(ranks, opt)
	if shared.Nodes, err = s.nodes(shared.Ranks, opt); err != nil {
		return nil, err
	}
	s.noteSettings(shared.Nodes)
	s.grouping = s.groupParam(ranks, shared.Ranks)
	var runs []Run
	passes := map[report.Case]int{}
	wrong := 0
	for _, r := range s.results {
		for _, t := range r.timings {
			row := s.row(shared, c, ranks, r, t)
			pass := passes[row.Case]
			passes[row.Case]++
			if pass == len(runs) {
				runs = append(runs, Run{Run: run, Interleaved: s.interleaved})
				if pass == 0 {
					runs[0].Rows = make([]report.Row, 0, 2*len(s.results))
				}
			}
			runs[pass].Rows = append(runs[pass].Rows, row)
			if row.Status == report.StatusWrong {
				wrong++
			}
		}
	}
	if len(runs) > 1 {
		s.notef("the table repeats its sizes, so it became %d runs", len(runs))
	}
	if wrong > 0 || s.failed {
		s.notef("the test found wrong data")
	}
	if last := &runs[len(runs)-1]; s.crashed() {
		last.Rows = append(last.Rows, s.errorRow(last.Rows))
	} else {
		last.Fault = s.fault
	}
	id := s.fingerprint(index)
	for pass := range runs {
		runs[pass].ID = fmt.Sprintf("nccl-%x-%d", id, pass+1)
		for i := range runs[pass].Rows {
			row := &runs[pass].Rows[i]
			row.RunID = runs[pass].ID
			if s.failed && wrong == 0 && row.TimeUS != nil {
				row.Status, row.Wrong, row.Note = report.StatusWrong, nil, "the test failed its check, and does not say at which size"
			}
		}
	}
	return runs, nil
}

// dropUnusable removes the rows of size 0, and notes all that is missing.
func (s *sweep) dropUnusable() {
	before := len(s.results)
	s.results = slices.DeleteFunc(s.results, func(r result) bool { return r.size == 0 })
	if dropped := before - len(s.results); dropped > 0 {
		s.notef("dropped %d line(s) of size 0", dropped)
	}
	if n := len(s.damaged); n > 1 || n == 1 && (!s.crashed() || s.unfinished.size == 0) {
		s.notef("dropped all or half of %d row(s), the first on line %d: cut short, "+
			"under no header, or with a bandwidth that is not size over time", n, s.damaged[0])
	}
	switch {
	case s.crashed():
		s.notef("%s", s.crash())
	case before == 0:
		s.notef("the test stopped before its first result%s", s.lastWarning())
	case s.lateFailure.line > 0:
		s.notef("a failure follows the last result, on line %d: %q", s.lateFailure.line, s.lateFailure.text)
	case !s.finished:
		s.notef("the log ends before the test does, after %d line(s) of results%s", before, s.lastWarning())
	default:
		return
	}
	if s.crashed() || s.cutShort() || s.lateFailure.line > 0 {
		s.fault = s.notes[len(s.notes)-1]
	}
}

// errorRow is the case at which a test crashed: the row that it had begun, or else the next.
func (s *sweep) errorRow(rows []report.Row) report.Row {
	last := rows[len(rows)-1]
	row := report.Row{Timestamp: last.Timestamp, Case: last.Case, Backend: last.Backend, Placement: last.Placement, Host: last.Host,
		Device: last.Device, Library: last.Library, Clock: last.Clock, Variant: last.Variant, Fault: last.Fault, Status: report.StatusError, Note: s.crash()}
	row.DType, row.SizeBytes, row.InPlace = cmp.Or(s.unfinished.dtype, last.DType), cmp.Or(s.unfinished.size, s.nextSize(), 2*last.SizeBytes), false
	for slices.ContainsFunc(rows, func(r report.Row) bool { return r.Case == row.Case }) { // a run has each case once
		row.InPlace = !row.InPlace
		if !row.InPlace {
			row.SizeBytes++
		}
	}
	return row
}

// noteSettings passes on what NCCL logged that would explain a slow run.
func (s *sweep) noteSettings(nodes int) {
	if s.sockets && nodes > 1 {
		s.notef("NCCL used TCP sockets between the nodes, and not RDMA: check ibstat, NCCL_IB_DISABLE and NCCL's network plug-in")
	}
	if s.forced != "" {
		s.notef("the test ran with %s, and expected times are for NCCL's own choices", s.forced)
	}
}

// describe returns the run, and a row that holds what all its rows share.
func (s *sweep) describe(ranks int, opt Options) (report.Run, report.Row) {
	hosts, models, pids := map[string]bool{}, map[string]bool{}, map[device]int{}
	machine := report.Machine{Backend: "cuda", Placement: report.PlacementGPUs}
	library := "NCCL"
	for _, d := range s.devices {
		hosts[d.Host], models[d.Name] = true, true
		s.rccl = s.rccl || strings.Contains(d.Name, "AMD") || strings.Contains(d.Name, "Instinct")
		// Older logs give one byte of the address, which several GPUs can share.
		gpu := device{Host: d.Host, Ordinal: d.Ordinal, Bus: d.Bus}
		if pid, taken := pids[gpu]; taken && strings.Contains(d.Bus, ":") {
			machine.Placement = report.PlacementTimeSliced
			if pid == d.PID {
				machine.Placement = report.PlacementSharedGPU
			}
		}
		pids[gpu] = d.PID
	}
	delete(models, "")
	if s.rccl {
		machine.Backend, library = "rocm", "RCCL"
	}
	if s.onCPU {
		machine.Backend, machine.Placement, library, s.library = "host", "host", "", ""
	}
	if s.library != "" {
		machine.Libraries = map[string]string{strings.ToLower(library): s.library}
	}
	machine.Host = strings.Join(slices.Sorted(maps.Keys(hosts)), ",")
	started := cmp.Or(s.started, s.results[0].at, opt.Time).UTC().Truncate(time.Second)
	row := report.Row{
		Timestamp: started,
		Case:      report.Case{Algo: s.algo(), Ranks: ranks, Nodes: len(hosts)},
		Backend:   machine.Backend, Placement: machine.Placement, Host: machine.Host,
		Device:  strings.Join(slices.Sorted(maps.Keys(models)), ","),
		Library: strings.TrimSpace(library + " " + s.library),
		Clock:   "stream", Variant: s.algo(), Fault: s.timed.fault,
		Samples: 1, Inner: max(s.iters, 0), // the log has one mean over its iterations
	}
	if !names.IsNCCL(row.Algo) {
		row.Library = ""
	}
	if s.graph {
		row.Clock = "graph"
	}
	if all, group := s.listedRanks(); group == ranks {
		row.Ranks = all
	}
	return report.Run{Started: started, Machine: machine}, row
}

// row completes shared for one timing. ranks counts one communicator.
func (s *sweep) row(shared report.Row, c collective, ranks int, r result, t timing) report.Row {
	row := shared
	row.Op, row.DType, row.InPlace, row.SizeBytes = c.name, r.dtype, t.inPlace, r.size
	row.Timestamp = cmp.Or(r.at, shared.Timestamp)
	row.Detail.Count = r.count
	if c.reduces {
		row.RedOp = r.redop
	}
	var params []string // in sorted order
	if s.aggregated > 1 {
		params = append(params, fmt.Sprintf("aggregate=%d", s.aggregated))
	}
	if ranks != row.Ranks {
		params = append(params, fmt.Sprintf("group=%d", ranks))
	}
	if c.rooted && r.root >= 0 {
		row.Detail.Root = new(r.root)
		if r.root > 0 {
			params = append(params, fmt.Sprintf("root=%d", r.root))
		}
	}
	if s.grouping != "" {
		params = append(params, s.grouping)
	}
	row.Params = cmp.Or(s.timed.params, strings.Join(params, " "))

	// Figures stay as printed, except a bandwidth that was rounded to nothing.
	exact := float64(r.size) / t.time.value / 1e3
	row.TimeUS, row.MinUS, row.P99US, row.MaxUS = new(t.time.value), t.min, t.p99, t.max
	row.AlgBWGBs = new(cmp.Or(t.algbw.value, exact))
	if t.sentOnly {
		row.AlgBWGBs = new(exact)
	}
	switch {
	case ranks == 1:
	case t.busbw.value > 0:
		row.BusBWGBs = new(t.busbw.value)
	case c.factor != nil:
		row.BusBWGBs = new(exact * c.factor(float64(ranks)))
	}
	row.Status, row.Wrong, row.Note = s.verdict(c, t)
	if t.time.slack > 1 && row.Note == "" {
		row.Note = fmt.Sprintf("the log rounds this time to the nearest %.0f us", 2*t.time.slack)
	}
	return row
}

// verdict turns a timing's check into a status, a count and a note.
func (s *sweep) verdict(c collective, t timing) (report.Status, *int64, string) {
	if t.check == nil || s.noCheck && *t.check == 0 {
		return report.StatusUnchecked, nil, ""
	}
	check := *t.check
	switch {
	case check == 0:
		return report.StatusOK, new(int64(0)), ""
	case s.maxError && t.inPlace && c.noInPlaceCheck:
		return report.StatusUnchecked, nil, ""
	case math.IsNaN(check) || check > 1e18:
		return report.StatusWrong, nil, fmt.Sprintf("the test's check gave %g", check)
	case !s.maxError:
		return report.StatusWrong, new(int64(math.Ceil(check))), ""
	// Only the footer says whether a rounding error was within the test's bound.
	case s.failed:
		return report.StatusWrong, nil, fmt.Sprintf("the test failed its check; the largest error here is %g", check)
	case !s.finished:
		return report.StatusUnchecked, nil, fmt.Sprintf("the largest error is %g, and the log ends before the verdict", check)
	}
	return report.StatusOK, new(int64(0)), ""
}

// fingerprint tells a sweep from others, whatever noise surrounds it.
func (s *sweep) fingerprint(index int) []byte {
	hash := sha256.New()
	fmt.Fprintln(hash, index, s.started.Unix(), s.devices)
	for _, r := range s.results {
		for _, t := range r.timings {
			fmt.Fprintln(hash, r.size, r.dtype, t.time.value, t.busbw.value)
		}
	}
	return hash.Sum(nil)[:6]
}
