package page

import (
	"slices"

	"tsbench/internal/sheet/display"
	"tsbench/report"
)

// A section shows the latest row of each of a group's tracks.
type section struct {
	heading
	Charts   []chart
	Overlaps []overlap
	Lines    []line
	FLOPs    bool // the table shows TFLOP/s in place of bandwidths
	Expected bool // some line has an expected time
}

// A line is one row of a section's table.
type line struct {
	*report.Row
	Name, Extent string
	Timed        bool
	Bar          float64 // percent of the longest time of its size and shape
}

// An overlap sets the algorithms for one shape against its parts.
type overlap struct {
	Extent string
	Bars   []bar
}

// A bar is a time, with the part that the GEMM alone would take.
type bar struct {
	Name             string
	US               *float64
	Speedup, Hidden  *float64
	Width, GemmWidth float64 // percent of the longest bar
	Part             bool    // a part measured alone, not an algorithm
}

// A chart is the data of one line chart. charts.js declares the same type.
type chart struct {
	Kind   string    `json:"kind"` // "bandwidth", "latency" or "trend"
	Title  string    `json:"title"`
	X      []float64 `json:"x"`
	Labels []string  `json:"labels"` // one for each x
	Series []series  `json:"series"`
}

type series struct {
	Name string `json:"name"`
	// Y is nil where there is no row, which the line passes over.
	Y []*float64 `json:"y"`
	// Gaps indexes the rows that gave no time, which break the line.
	Gaps []int `json:"gaps,omitempty"`
	// Base is the time in microseconds that a trend's changes are measured from.
	Base float64 `json:"base,omitempty"`
}

func sectionOf(g *group) section {
	s := section{heading: g.heading()}
	longest := map[string]float64{}
	for _, t := range g.tracks {
		r := t.latest()
		l := line{Row: r, Name: t.name, Extent: extent(r.Case), Timed: timed(r)}
		if l.Timed {
			longest[l.Extent] = max(longest[l.Extent], *r.TimeUS)
		}
		s.Lines, s.FLOPs = append(s.Lines, l), s.FLOPs || r.TFLOPS != nil
		s.Expected = s.Expected || l.Timed && display.Positive(r.ExpectedUS)
	}
	for i, l := range s.Lines {
		if l.Timed {
			s.Lines[i].Bar = share(l.TimeUS, longest[l.Extent])
		}
	}
	if s.Overlaps = overlapsOf(s.Lines); len(s.Overlaps) == 0 && !s.FLOPs {
		s.Charts = curvesOf(s.Lines)
	}
	return s
}

// curvesOf returns the charts of a sweep, or nothing if lines hold no sweep.
func curvesOf(lines []line) []chart {
	lines = slices.DeleteFunc(slices.Clone(lines), func(l line) bool { return l.SizeBytes <= 0 })
	type place struct {
		name string
		size int64
	}
	taken, points := map[place]bool{}, map[string]int{}
	swept, tied, allBus := false, false, true
	for _, l := range lines {
		if at := (place{l.Name, l.SizeBytes}); taken[at] {
			tied = true
		} else if taken[at] = true; l.Timed {
			points[l.Name]++
			swept = swept || points[l.Name] > 1
		}
		allBus = allBus && (!l.Timed || l.BusBWGBs != nil)
	}
	if !swept {
		return nil
	}
	if tied {
		// Shapes of one size differ in their rows' length, so that names a curve.
		for i, l := range lines {
			lines[i].Name = display.Join(" ×", l.Name, shapeText(report.Case{N: l.N, K: l.K}))
		}
	}
	title, bandwidth := "algbw, GB/s", func(l line) *float64 { return l.AlgBWGBs }
	if allBus {
		title, bandwidth = "busbw, GB/s", func(l line) *float64 { return l.BusBWGBs }
	}
	lines = withExpected(lines)
	charts := []chart{
		bySize(chart{Kind: "bandwidth", Title: title}, lines, bandwidth),
		bySize(chart{Kind: "latency", Title: "time, µs"}, lines, func(l line) *float64 { return l.TimeUS }),
	}
	return slices.DeleteFunc(charts, func(c chart) bool { return len(c.Series) == 0 })
}

// withExpected follows each line that has an expected time with a line of that time.
func withExpected(lines []line) (all []line) {
	for _, l := range lines {
		if all = append(all, l); !l.Timed || !display.Positive(l.ExpectedUS) {
			continue
		}
		scaled := func(rate *float64) *float64 {
			if rate == nil {
				return nil
			}
			return new(*rate * *l.TimeUS / *l.ExpectedUS)
		}
		row := report.Row{Case: l.Case, TimeUS: l.ExpectedUS, AlgBWGBs: scaled(l.AlgBWGBs), BusBWGBs: scaled(l.BusBWGBs)}
		all = append(all, line{Row: &row, Name: l.Name + ", expected", Timed: true})
	}
	return all
}

// bySize fills c with one series for each name. lines are sorted by size.
func bySize(c chart, lines []line, value func(line) *float64) chart {
	columns := make([]int, len(lines))
	for i, l := range lines {
		if i == 0 || l.SizeBytes != lines[i-1].SizeBytes {
			c.X, c.Labels = append(c.X, float64(l.SizeBytes)), append(c.Labels, sizeText(l.SizeBytes))
		}
		columns[i] = len(c.X) - 1
	}
	index := map[string]int{}
	for i, l := range lines {
		if _, ok := index[l.Name]; !ok {
			index[l.Name], c.Series = len(c.Series), append(c.Series, series{Name: l.Name, Y: make([]*float64, len(c.X))})
		}
		if s := &c.Series[index[l.Name]]; l.Timed && display.Positive(value(l)) {
			s.Y[columns[i]] = value(l)
		} else {
			s.Gaps = append(s.Gaps, columns[i])
		}
	}
	c.Series = slices.DeleteFunc(c.Series, func(s series) bool { return !slices.ContainsFunc(s.Y, display.Finite) })
	return c
}

// overlapsOf returns bars for each shape whose parts were measured.
func overlapsOf(lines []line) []overlap {
	var overlaps []overlap
	var gemms [][]*float64 // for each bar
	for _, l := range lines {
		if !l.Timed || !display.Positive(l.GemmUS) || !display.Positive(l.SerialUS) {
			continue
		}
		if len(overlaps) == 0 || overlaps[len(overlaps)-1].Extent != l.Extent {
			overlaps = append(overlaps, overlap{l.Extent, []bar{
				{Name: "GEMM alone", US: l.GemmUS, Part: true},
				{Name: "communication alone", US: l.CommUS, Part: true},
				{Name: "one after the other", US: l.SerialUS, Part: true},
			}})
			gemms = append(gemms, []*float64{l.GemmUS, nil, l.GemmUS})
		}
		last := len(overlaps) - 1
		overlaps[last].Bars = append(overlaps[last].Bars, bar{Name: l.Name, US: l.TimeUS, Speedup: l.Speedup, Hidden: l.OverlapPct})
		gemms[last] = append(gemms[last], l.GemmUS)
	}
	for i, o := range overlaps {
		longest := 0.0
		for _, b := range o.Bars {
			if display.Positive(b.US) {
				longest = max(longest, *b.US)
			}
		}
		for j := range o.Bars {
			b := &o.Bars[j]
			b.Width = share(b.US, longest)
			b.GemmWidth = min(b.Width, share(gemms[i][j], longest))
		}
	}
	return overlaps
}
