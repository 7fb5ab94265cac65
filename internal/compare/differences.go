package compare

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"tsbench/internal/names"
	"tsbench/internal/sheet/display"
	"tsbench/internal/tuning"
	"tsbench/report"
)

// clockTolerance is the share by which a GPU's clock wanders unremarked.
const clockTolerance = 0.02

// shortOnCPUWarning is for a history under floorRuns.
const shortOnCPUWarning = "CPU times vary far more between runs than within one: give BASE 8 runs or more to measure that"

// A contrast lists how two runs differ, apart from their times.
type contrast struct{ warnings, differences []string }

// explain says what else changed since the latest earlier run and, if any case
// is slower, since the first.
func (r *Result) explain(pairs []pair) {
	if len(r.history) == 0 {
		return
	}
	var recent, early contrast
	for _, p := range pairs {
		recent.setups(p.past[len(p.past)-1].setup, p.now.setup)
		early.setups(p.past[0].setup, p.now.setup)
	}
	first, latest := r.history[0], r.history[len(r.history)-1]
	recent.machines(latest.Machine, r.newest.Machine)
	early.machines(first.Machine, r.newest.Machine)
	r.Warnings = append(r.Warnings, distinct(recent.warnings)...)
	r.Differences = distinct(recent.differences)
	if r.Count(Slower) > 0 {
		for _, text := range distinct(slices.Concat(early.warnings, early.differences)) {
			if !slices.Contains(r.Warnings, text) && !slices.Contains(r.Differences, text) {
				r.Differences = append(r.Differences, "since the first run, "+text)
			}
		}
	}
	if slices.ContainsFunc(pairs, func(p pair) bool { return p.rotation() != "" }) {
		r.Warnings = append(r.Warnings, "some GEMM rows rotate through copies of b (b-copies in config) on one side only, "+
			"so they did different work: start a new baseline for them")
	}
	shortOnCPU := func(p pair) bool { return p.now.placement == report.PlacementHost && len(p.runs) < floorRuns }
	if r.Count(Slower, Faster) > 0 && slices.ContainsFunc(pairs, shortOnCPU) {
		r.Warnings = append(r.Warnings, shortOnCPUWarning)
	}
	if reasons := throttling(r.newest.Machine); reasons != "" {
		r.Warnings = append(r.Warnings, "the new run was throttled: "+reasons)
	}
	if slices.ContainsFunc(r.newest.Rows, func(row report.Row) bool { return row.Injected() }) {
		r.Warnings = append(r.Warnings, "the new run was made with --inject")
	}
	if started := r.newest.Started; !started.IsZero() && latest.Started.After(started) {
		r.Notes = append(r.Notes, fmt.Sprintf("BASE's run %s is later than NEW", runText(latest)))
	}
}

// note adds a line if both sides know the value, and differ.
func note(list *[]string, what, before, now string) {
	if differ(before, now) {
		*list = append(*list, fmt.Sprintf("%s: was %s, now %s", what, before, now))
	}
}

func (c *contrast) setups(before, now *setup) {
	note(&c.warnings, "device", before.device, now.device)
	note(&c.warnings, "clock", before.clock, now.clock)
	if before.clock == now.clock {
		for _, key := range []string{names.ConfigAverage, names.ConfigBlocking, names.ConfigGraph} {
			note(&c.warnings, key+" in config", cmp.Or(tuning.Value(before.config, key), "the default"), cmp.Or(tuning.Value(now.config, key), "the default"))
		}
	}
	note(&c.differences, "host", before.host, now.host)
	note(&c.differences, "driver", before.driver, now.driver)
	note(&c.differences, "tsbench", before.version, now.version)
	name, version, _ := strings.Cut(before.library, " ")
	if newName, newVersion, _ := strings.Cut(now.library, " "); name == newName && !strings.Contains(version+newVersion, " ") {
		note(&c.differences, strings.ToLower(name), version, newVersion) // as machines words it
	} else {
		note(&c.differences, "library", before.library, now.library)
	}
}

// machines compares what only JSON records.
func (c *contrast) machines(before, now report.Machine) {
	if before.OS == "" || now.OS == "" {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(now.Libraries)) {
		note(&c.differences, name, before.Libraries[name], now.Libraries[name])
	}
	settings := slices.Concat(slices.Collect(maps.Keys(before.Settings)), slices.Collect(maps.Keys(now.Settings)))
	for _, name := range distinct(slices.Sorted(slices.Values(settings))) {
		note(&c.differences, name, cmp.Or(before.Settings[name], "unset"), cmp.Or(now.Settings[name], "unset"))
	}
	note(&c.differences, "CPU", before.CPU, now.CPU)
	note(&c.differences, "CPU cores", fmt.Sprint(before.Cores), fmt.Sprint(now.Cores))
	note(&c.differences, "GPUs", fmt.Sprint(len(before.GPUs)), fmt.Sprint(len(now.GPUs)))
	note(&c.differences, "throttling", cmp.Or(throttling(before), "none"), cmp.Or(throttling(now), "none"))
	if apart(before.CeilingGBs, now.CeilingGBs, DefaultThreshold/100) {
		note(&c.differences, "copy ceiling", display.Figure(&before.CeilingGBs)+" GB/s", display.Figure(&now.CeilingGBs)+" GB/s")
	}
	for i := range min(len(before.GPUs), len(now.GPUs)) {
		a, b := before.GPUs[i], now.GPUs[i]
		name := fmt.Sprintf("GPU %d", b.Index)
		if before.Host == now.Host {
			note(&c.differences, name, a.UUID, b.UUID)
		}
		c.clock(name+" SM clock", a.SMClockMHz, b.SMClockMHz)
		c.clock(name+" top SM clock", a.MaxSMClockMHz, b.MaxSMClockMHz)
		c.clock(name+" memory clock", a.MemoryClockMHz, b.MemoryClockMHz)
	}
}

func (c *contrast) clock(what string, before, now int) {
	if apart(float64(before), float64(now), clockTolerance) {
		note(&c.warnings, what, fmt.Sprint(before, " MHz"), fmt.Sprint(now, " MHz"))
	}
}

// apart is false where either value is unknown.
func apart(before, now, tolerance float64) bool {
	return before > 0 && now > 0 && math.Abs(now/before-1) > tolerance
}

// throttling lists the reasons seen on any GPU.
func throttling(m report.Machine) string {
	var reasons []string
	for _, gpu := range m.GPUs {
		reasons = append(reasons, gpu.Throttling...)
	}
	slices.Sort(reasons)
	return strings.Join(slices.Compact(reasons), ", ")
}
