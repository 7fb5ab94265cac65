package page

import (
	"fmt"
	"math"
	"slices"

	"tsbench/internal/sheet/display"

	"github.com/montanaflynn/stats"
)

// darkestPct is how far behind the fastest rank a cell gets the darkest shade.
const darkestPct = 25

// A spread shows how a group's times differ from rank to rank.
type spread struct {
	heading
	Ranks      int
	Lines      []spreadLine
	Widest     *float64 // the largest of the lines' Percent
	Stragglers int      // lines that name one
}

type spreadLine struct {
	Name, Extent string
	Percent      *float64 // the slowest rank's median over the fastest's
	Straggler    string
	Cells        []rankCell
}

type rankCell struct {
	MedianUS *float64
	Hint     string
	Shade    float64 // 0 to 1
}

// spreadOf uses the rows that hold samples for several ranks, as JSON's do.
func spreadOf(g *group) spread {
	s := spread{heading: g.heading(), Widest: new(0.0)}
	for _, t := range g.tracks {
		r := t.latest()
		if !timed(r) || len(r.Detail.SamplesUS) < 2 {
			continue
		}
		l := spreadLine{Name: t.name, Extent: extent(r.Case)}
		fastest, slowest := math.Inf(1), 0.0
		for rank, samples := range r.Detail.SamplesUS {
			var cell rankCell
			if median, err := stats.Median(samples); err == nil && display.Positive(&median) {
				fastest, slowest = min(fastest, median), max(slowest, median)
				cell.MedianUS = &median
				cell.Hint = fmt.Sprintf("%s from %s to %s µs", display.Plural(len(samples), "sample"),
					figure(new(slices.Min(samples))), figure(new(slices.Max(samples))))
			}
			if rank < len(r.Detail.WaitUS) {
				cell.Hint = display.Join("; ", cell.Hint, "waited "+figure(&r.Detail.WaitUS[rank])+" µs")
			}
			l.Cells = append(l.Cells, cell)
		}
		if slowest == 0 {
			continue
		}
		for i, cell := range l.Cells {
			if cell.MedianUS != nil {
				l.Cells[i].Shade = share(new(100*(*cell.MedianUS/fastest-1)), darkestPct) / 100
			}
		}
		if r.SlowestRank != nil {
			l.Straggler = display.Join(" on ", fmt.Sprint("rank ", *r.SlowestRank), r.SlowestHost)
			s.Stragglers++
		}
		l.Percent = new(100 * (slowest/fastest - 1))
		*s.Widest = max(*s.Widest, *l.Percent)
		s.Lines, s.Ranks = append(s.Lines, l), max(s.Ranks, len(l.Cells))
	}
	return s
}
