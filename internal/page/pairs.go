package page

import (
	_ "embed" // the heat maps' template and styles
	"math"

	"tsbench/internal/sheet/display"
	"tsbench/report"
)

var (
	//go:embed assets/pairs.html
	pairsLayout string
	//go:embed assets/pairs.css
	pairsStyles string
)

// A pairSection shows the latest rows of a group of p2p.
type pairSection struct {
	section
	Maps []heatMap
}

type heatMap struct {
	report.PairMatrix
	When  string // the run's time, where a section draws on several runs
	Lines []heatLine
}

type heatLine struct {
	Rank  int
	Cells []heatCell
}

type heatCell struct {
	report.PairCell
	To int
	// Shade is 1 for the matrix's best pair, and 0.5 for one half as fast, so that
	// pairs which differ by noise look alike.
	Shade float64
}

// pairsOf has no maps unless the group holds pairs.
func pairsOf(g *group, s section, machines map[string]report.Machine) pairSection {
	var rows []report.Row
	dates := map[string]string{}
	for _, t := range g.tracks {
		r := t.latest()
		rows, dates[r.RunID] = append(rows, *r), date(r.Timestamp)
	}
	out := pairSection{section: s}
	matrices, _ := report.PairMatrices(rows, machines)
	for _, m := range matrices {
		h := heatMap{PairMatrix: m, Lines: shade(m)}
		if len(dates) > 1 {
			h.When = dates[m.RunID]
		}
		out.Maps = append(out.Maps, h)
	}
	return out
}

func shade(m report.PairMatrix) (lines []heatLine) {
	speed := func(c report.PairCell) float64 {
		switch {
		case !display.Positive(c.Value):
			return 0
		case m.Latency:
			return 1 / *c.Value
		}
		return *c.Value
	}
	best := math.SmallestNonzeroFloat64
	for _, cells := range m.Cells {
		for _, c := range cells {
			best = max(best, speed(c))
		}
	}
	for i, cells := range m.Cells {
		line := heatLine{Rank: m.Ranks[i]}
		for j, c := range cells {
			line.Cells = append(line.Cells, heatCell{c, m.Ranks[j], speed(c) / best})
		}
		lines = append(lines, line)
	}
	return lines
}
