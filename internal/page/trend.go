package page

import (
	"maps"
	"slices"

	"tsbench/internal/sheet/display"
	"tsbench/report"
)

// A trend shows a group's times from run to run: a chart for each algorithm,
// with a line for each size.
type trend struct {
	heading
	Charts []chart
}

func trendOf(g *group, runs [][]report.Row) trend {
	var names []string
	byName := map[string][]*track{}
	for _, t := range g.tracks {
		measured := 0
		for _, n := range t.nights {
			if timed(n.row) {
				measured++
			}
		}
		if measured < 2 {
			continue
		}
		if byName[t.name] == nil {
			names = append(names, t.name)
		}
		byName[t.name] = append(byName[t.name], t)
	}
	out := trend{heading: g.heading()}
	for _, name := range names {
		out.Charts = append(out.Charts, byRun(name, byName[name], runs))
	}
	return out
}

// byRun spaces the runs evenly, since imported ones can share a time.
func byRun(name string, tracks []*track, runs [][]report.Row) chart {
	c := chart{Kind: "trend", Title: name + ": change in time since the first run"}
	columns := map[int]int{}
	for _, t := range tracks {
		for _, n := range t.nights {
			columns[n.run] = 0
		}
	}
	for column, run := range slices.Sorted(maps.Keys(columns)) {
		first := runs[run][0]
		columns[run] = column
		c.X, c.Labels = append(c.X, float64(column)), append(c.Labels, display.Join(" ", date(first.Timestamp), first.Label))
	}
	for _, t := range tracks {
		s := series{Name: extent(t.latest().Case), Y: make([]*float64, len(c.X))}
		if s.Name == "" {
			s.Name = name
		}
		for _, n := range t.nights {
			if !timed(n.row) {
				s.Gaps = append(s.Gaps, columns[n.run])
				continue
			}
			s.Y[columns[n.run]] = n.row.TimeUS
			if s.Base == 0 {
				s.Base = *n.row.TimeUS
			}
		}
		c.Series = append(c.Series, s)
	}
	return c
}
