package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/urfave/cli/v2"

	"tsbench/bench"
	"tsbench/internal/exit"
	"tsbench/internal/model"
	"tsbench/internal/profile"
	"tsbench/internal/sheet/display"
	"tsbench/report"
)

// expectFlags set measured rows against a machine's predictions.
type expectFlags struct {
	profileFlags
	least string
}

func (f *expectFlags) flags(category string) []cli.Flag {
	l := flagList{category: category}
	f.add(&l, "expect what this `MACHINE` should reach, or none", "by the GPU's name")
	l.text(&f.least, "exit 5 if a row reaches under `PERCENT` of its expected speed", "", "min-expected")
	return l.flags
}

// expectation gives measured rows their expected times, and keeps count of how they fare.
type expectation struct {
	flags    expectFlags
	least    float64                     // percent; 0 is no bound
	note     func(string)                // told each of notes
	notes    []string                    // what a reader of the expected values should know
	cases    []bench.Case                // for their matrices, which rows lack
	machines map[string]*profile.Profile // by device; nil where none is known
	machine  func(device string) (*profile.Profile, error)
	answers  map[expectedCase]answer // a history has each case many times

	judged, under, farBelow int
	worst                   report.Row
	unjudged                error // why the first row without an expected time has none
}

type expectedCase struct {
	report.Case
	chosen, placement, device string
	gpus                      int
}

type answer struct {
	model.Question
	model.Prediction
	err error
}

// expectation reads the files that f names, so that a bad one is refused before a run.
func (env *environment) expectation(f expectFlags) (*expectation, error) {
	r := &reader{}
	e := &expectation{flags: f, note: env.note, machines: map[string]*profile.Profile{}, answers: map[expectedCase]answer{},
		machine: func(device string) (*profile.Profile, error) { return env.profileFor(f.profileFlags, device) }}
	if e.least = r.percent("--min-expected", f.least, 1000, 0); f.least != "" && e.least <= 1 {
		r.failf("--min-expected %s would pass any row: it is in percent, such as 80", f.least)
	}
	if f.machine == "none" && f.least+f.topo != "" {
		r.failf("--machine none expects nothing, so it has no use for --min-expected or --topo: leave one out")
	}
	if r.err != nil || f.machine == "none" {
		return e, r.err
	}
	_, err := e.machine("")
	return e, err
}

func (e *expectation) tell(text string) {
	if text = display.OneLine(text); text != "" && !slices.Contains(e.notes, text) {
		e.notes = append(e.notes, text)
		e.note(text)
	}
}

// annotate fills in rows. Without --machine or --topo, one that has an expected time keeps it.
func (e *expectation) annotate(run report.Run, rows []report.Row) {
	for i := range rows {
		row := &rows[i]
		if row.Status != report.StatusOK && row.Status != report.StatusUnchecked {
			continue
		}
		if e.flags.machine+e.flags.topo != "" || row.ExpectedUS == nil || row.ExpectedPct == nil {
			row.ExpectedUS, row.ExpectedPct, row.LimitedBy = nil, nil, ""
			if err := e.fill(row, len(run.Machine.GPUs)); err != nil {
				if e.unjudged = cmp.Or(e.unjudged, err); e.flags != (expectFlags{}) && e.flags.machine != "none" {
					e.tell("some rows have no expected time: " + err.Error())
				}
				continue
			}
		}
		e.judged++
		late := row.Under(e.least) || e.least == 0 && row.FarBelow()
		if late && (e.worst.ExpectedPct == nil || *row.ExpectedPct < *e.worst.ExpectedPct) {
			e.worst = *row
		}
		if row.Under(e.least) {
			e.under++
		}
		if row.FarBelow() {
			e.farBelow++
		}
	}
}

func (e *expectation) fill(row *report.Row, gpus int) error {
	if !model.Measured(row) || e.flags.machine == "none" {
		return fmt.Errorf("the model is of GPUs that run side by side, and the placement is %s", cmp.Or(row.Placement, "unknown"))
	}
	p, known := e.machines[row.Device]
	if !known {
		var err error
		if p, err = e.machine(row.Device); err != nil {
			return err
		}
		e.machines[row.Device] = p
	}
	if p == nil {
		return fmt.Errorf("no built-in machine has the GPU %q, so it takes --machine", row.Device)
	}
	key := expectedCase{row.Case, row.Chosen, row.Placement, row.Device, gpus}
	a, known := e.answers[key]
	if !known {
		if a.Question, a.err = model.QuestionOf(p, row, gpus); a.err == nil {
			a.Matrix = e.matrixOf(row)
			a.Prediction, a.err = model.Predict(p, a.Question)
		}
		e.answers[key] = a
	}
	if a.err != nil {
		return a.err
	}
	e.tell(assumed(p, row, a.Placement))
	if row.Clock == "stream" && *row.TimeUS < 100 {
		e.tell("the model leaves out the cost of plain launches, so times under 100 us may well be above the expected")
	}
	if row.BusBWGBs != nil {
		e.tell(model.AboveLineRate(p, a.Question, *row.BusBWGBs))
	}
	row.ExpectedUS, row.ExpectedPct, row.LimitedBy = new(a.TimeUS), new(100*a.TimeUS / *row.TimeUS), a.Limit.String()
	return nil
}

func (e *expectation) matrixOf(row *report.Row) [][]int64 {
	for _, c := range e.cases {
		if c.Matrix != nil && c.Bytes == row.SizeBytes && slices.ContainsFunc(c.Algos, func(algo bench.Algo) bool {
			id := c.Identity(algo, row.Ranks)
			return id.Params == row.Params && id.DType == row.DType
		}) {
			return c.Matrix
		}
	}
	return nil
}

// verdict fails a bound that no row could be held to, since it would otherwise pass unseen.
func (e *expectation) verdict() error {
	worst := func() string {
		w := &e.worst
		extent := cmp.Or(display.Size(w.SizeBytes), display.Shape(w.M, w.N, w.K)) // a lone GEMM sends no bytes
		return fmt.Sprintf("the worst is %s %s at %s, with %.0f%%", w.Op, w.Algo, extent, *w.ExpectedPct)
	}
	switch {
	case e.least > 0 && e.judged == 0:
		return fmt.Errorf("--min-expected: no row has an expected time: %w", cmp.Or(e.unjudged, errors.New("none was measured")))
	case e.under > 0:
		return exit.Errorf(exit.Slow, "--min-expected %g: %d of %s reached less of the expected speed; %s",
			e.least, e.under, display.Plural(e.judged, "row"), worst())
	case e.farBelow > 0 && e.least == 0:
		e.note(fmt.Sprintf("%d of %s fell far below the expected speed; %s", e.farBelow, display.Plural(e.judged, "row"), worst()))
	}
	return nil
}

// expectingWriter annotates rows on their way to the outputs.
type expectingWriter struct {
	report.Writer
	*expectation
}

func (w expectingWriter) Write(run report.Run, rows []report.Row) error {
	w.annotate(run, rows)
	return w.Writer.Write(run, rows)
}
