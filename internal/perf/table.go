package perf

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/montanaflynn/stats"

	"tsbench/internal/backend"
	"tsbench/internal/exit"
	"tsbench/internal/names"
	"tsbench/internal/output"
	"tsbench/internal/rates"
	"tsbench/internal/sheet/display"
	"tsbench/report"
)

// minBWShare is the part of NCCL_TESTS_MIN_BW that passes.
const minBWShare = 0.9

// table takes the rows of the lines' cases in order, and prints each line once it has both.
type table struct {
	*test
	screen io.Writer
	files  *output.Runs
	json   *jsonReport // nil without -J
	lines  []line      // of one cycle

	run    report.Run // each cycle is a run of its own in the files
	saved  map[report.Case]bool
	next   int // counts lines over all cycles
	halves []half

	wrongRows, measured int
	totalBusBW          float64
	unmeasured          error // why the first row that has no time lacks it
	unwritten           error
}

// half is one placement of a line.
type half struct {
	timeUS, algBW, busBW float64
	wrong                *int64 // nil if unchecked
	failure              string // in place of the figures
}

func (t *table) printf(format string, args ...any) {
	_, err := fmt.Fprintf(t.screen, format, args...)
	t.unwritten = cmp.Or(t.unwritten, err)
}

func (t *table) line() line { return t.lines[t.next%len(t.lines)] }

func (t *table) Write(run report.Run, rows []report.Row) error {
	for _, row := range rows {
		for len(t.halves) == 0 && t.line().Bytes == 0 {
			t.printEmptyLine()
		}
		t.halves = append(t.halves, t.halfOf(&row))
		t.unwritten = cmp.Or(t.unwritten, t.save(run, row))
		if len(t.halves) == 2 {
			t.printLine()
		}
	}
	return t.unwritten
}

// Close leaves the table open for more cycles.
func (t *table) Close() error { return nil }

// halfOf also gives the row nccl-tests' time in place of that of the slowest rank.
func (t *table) halfOf(row *report.Row) half {
	row.Config = display.Join(" ", row.Config, t.timingConfig())
	if row.TimeUS == nil {
		failure := display.OneLine(display.Join(": ", string(row.Status), row.Note))
		t.unmeasured = cmp.Or(t.unmeasured, fmt.Errorf("%s at %d bytes: %s", t.Name, row.SizeBytes, failure))
		return half{failure: failure}
	}
	c, us := t.line().Case.Case, t.averageUS(row.Detail.SamplesUS)
	if row.LimitPct != nil {
		*row.LimitPct *= *row.TimeUS / us
	}
	c.InPlace, row.TimeUS = row.InPlace, &us
	row.CILowUS, row.CIHighUS, row.MinUS, row.P99US, row.MaxUS = nil, nil, nil, nil, nil // a mean over one loop has no spread
	if !t.onCPU() {
		row.Inner = t.loop.Calls()
	}
	rates.Fill(row, t.Op(), c)
	return half{timeUS: us, algBW: float64(c.Bytes) / us / 1e3, busBW: t.Op().BusBytes(c) / us / 1e3, wrong: row.Wrong}
}

// timingConfig lists the flags that change how a row is timed, where they are not the default.
func (t *table) timingConfig() string {
	var pairs []string
	if t.average != meanOfThreads {
		pairs = append(pairs, fmt.Sprint(names.ConfigAverage, "=", t.average))
	}
	if t.loop.Blocking != backend.NoBlocking {
		pairs = append(pairs, fmt.Sprintf("%s=%d", names.ConfigBlocking, t.loop.Blocking))
	}
	if t.loop.GraphLaunches > 0 {
		pairs = append(pairs, fmt.Sprint(names.ConfigGraph, "=", t.loop.GraphLaunches))
	}
	return strings.Join(pairs, " ")
}

// averageUS obeys -a. One of nccl-tests' threads has finished when the last of its GPUs has.
func (t *table) averageUS(byRank [][]float64) float64 {
	var threads []float64
	for ranks := range slices.Chunk(byRank, t.gpus) {
		var last float64
		for _, samples := range ranks {
			mean, _ := stats.Mean(samples)
			last = max(last, mean)
		}
		threads = append(threads, last)
	}
	mean, _ := stats.Mean(threads)
	return [...]float64{firstThread: threads[0], meanOfThreads: mean, fastestThread: slices.Min(threads), slowestThread: slices.Max(threads)}[t.average]
}

// save writes a row to tsbench's own files, unless rounding has given the cycle its case twice.
func (t *table) save(run report.Run, row report.Row) error {
	if t.saved[row.Case] {
		return nil
	}
	t.saved[row.Case] = true
	run.ID, run.Started, row.RunID = t.run.ID, t.run.Started, t.run.ID
	return t.files.Write(run, []report.Row{row})
}

func (t *table) printEmptyLine() {
	t.halves = []half{{}, {}}
	for i := range t.halves {
		if t.checks > 0 && (i == 0 || !t.line().exchange) {
			t.halves[i].wrong = new(int64)
		}
	}
	t.printLine()
}

func (t *table) printLine() {
	l := t.line()
	entry := jsonResult{Size: l.Bytes, Count: l.count, Type: names.NCCLTestsType(l.Type.String()), RedOp: "none", Root: "    -1"}
	if l.Op.Reduces || names.NCCLTestsPrintsRedOp(l.Op.Name) {
		entry.RedOp = l.Case.Case.Op.String()
	}
	if l.Op.Rooted {
		entry.Root = fmt.Sprintf("%6d", l.Root)
	}
	text, remarks := fmt.Sprintf("%12d  %12d  %8s  %6s  %6s", entry.Size, entry.Count, entry.Type, entry.RedOp, entry.Root), ""
	for i, h := range t.halves {
		text += h.String()
		if h.failure != "" { // scripts find the header by the hyphenated words
			remarks += fmt.Sprintf("# At %d B %s: %s\n", l.Bytes, []string{"out of place", "in place"}[i], h.failure)
			continue
		}
		t.measured, t.totalBusBW = t.measured+1, t.totalBusBW+h.busBW
		if h.wrong != nil && *h.wrong > 0 {
			t.wrongRows++
		}
	}
	if t.timestamps {
		text += fmt.Sprintf("%21s", time.Now().Format(time.DateTime))
	}
	t.printf("%s\n%s", text, remarks)
	t.json.add(entry, t.halves, t.loop.Iterations)
	t.halves, t.next = nil, t.next+1
	if t.next%len(t.lines) == 0 {
		t.run, t.saved = t.env.NewRun(t.run.Label), map[report.Case]bool{}
	}
}

func (h half) String() string {
	const layout, none = "  %7s  %6s  %6s  %6s", "N/A"
	if h.failure != "" {
		return fmt.Sprintf(layout, none, none, none, none)
	}
	wrong := none
	if h.wrong != nil {
		wrong = fmt.Sprintf("%.6g", float64(*h.wrong))
	}
	return fmt.Sprintf(layout, figure(h.timeUS, 7), figure(h.algBW, 6), figure(h.busBW, 6), wrong)
}

// figure has as many decimals as fit a width, up to two.
func figure(value float64, width int) string {
	for decimals := 2; decimals >= 0; decimals-- {
		if text := fmt.Sprintf("%.*f", decimals, value); len(text) <= width {
			return text
		}
	}
	return fmt.Sprintf("%.*e", width-6, value)
}

// finish ends the table, and returns the run's verdict. A run that stopped early has no
// summary, so that no script finds an OK in it.
func (t *table) finish(outcome error) error {
	if len(t.halves) == 1 {
		t.halves = append(t.halves, half{failure: "not run"})
		t.printLine()
	}
	sizesRan := outcome == nil || t.wrongRows > 0 && exit.CodeOf(outcome) == exit.Wrong && t.unmeasured == nil
	for sizesRan && t.next%len(t.lines) != 0 && t.line().Bytes == 0 {
		t.printEmptyLine()
	}
	if outcome != nil && (!sizesRan || t.next != t.cycles*len(t.lines)) {
		if t.wrongRows > 0 && exit.CodeOf(outcome) != exit.Wrong {
			outcome = fmt.Errorf("%w; %d row(s) before that had wrong data", outcome, t.wrongRows)
		}
		t.printf("# error: %s\n", display.OneLine(outcome.Error()))
		return exit.Worst(outcome, t.json.write(outcome))
	}
	average := t.totalBusBW / float64(t.measured)
	slow, bound := average < minBWShare*t.minBW, ""
	if t.minBW >= 0 {
		bound = passed(!slow)
	}
	t.printf("# Out of bounds values : %d %s\n# Avg bus bandwidth    : %.6g %s\n#\n# Collective test concluded: %s\n#\n\n",
		t.wrongRows, passed(t.wrongRows == 0), average, bound, t.Name)
	t.json.conclude(t.wrongRows, average, strings.NewReplacer("OK", "true", "FAILED", "false").Replace(cmp.Or(bound, "unchecked")))
	if slow {
		outcome = exit.Worst(outcome, exit.Errorf(exit.Slow, "the average bus bandwidth, %.6g GB/s, is under 90%% of %s=%g", average, minBWVariable, t.minBW))
	}
	return exit.Worst(outcome, t.unwritten, t.json.write(nil))
}

func passed(ok bool) string {
	if ok {
		return "OK"
	}
	return "FAILED"
}
