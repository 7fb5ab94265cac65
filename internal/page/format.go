package page

import (
	"fmt"
	"math"
	"strings"
	"time"

	"tsbench/internal/sheet/display"
	"tsbench/report"
)

// figure shows four significant digits, or all that precede the point.
func figure(v *float64) string {
	switch {
	case !display.Finite(v):
		return ""
	case math.Abs(*v) >= 999.95:
		return fmt.Sprintf("%.0f", *v)
	}
	return fmt.Sprintf("%#.4g", *v)
}

func percent(v *float64) string {
	if !display.Finite(v) {
		return ""
	}
	return fmt.Sprintf("%+.1f%%", *v)
}

// sizeText uses the largest unit in which the size is a whole number.
func sizeText(bytes int64) string {
	if bytes == 0 {
		return ""
	}
	units := []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for len(units) > 1 && bytes%1024 == 0 {
		bytes, units = bytes/1024, units[1:]
	}
	return fmt.Sprintf("%d %s", bytes, units[0])
}

func shapeText(c report.Case) string {
	return strings.ReplaceAll(display.Shape(c.M, c.N, c.K), "x", "×")
}

// extent is a case's size, with its shape if it has one.
func extent(c report.Case) string { return display.Join(", ", shapeText(c), sizeText(c.SizeBytes)) }

func caseText(c report.Case) string {
	var place, nodes string
	if c.InPlace {
		place = "in place"
	}
	if c.Nodes > 1 {
		nodes = "on " + display.Plural(c.Nodes, "node")
	}
	return display.Join(", ", display.Join(" ", c.Op, c.Algo, c.Params), extent(c), display.Join(" ", c.DType, c.RedOp), place,
		display.Join(" ", display.Plural(c.Ranks, "rank"), nodes))
}

func date(t time.Time) string {
	if t.IsZero() {
		return "undated"
	}
	return t.UTC().Format("2006-01-02 15:04")
}

// share is part as a percentage of whole, for the width of a bar.
func share(part *float64, whole float64) float64 {
	if !display.Positive(part) || whole <= 0 {
		return 0
	}
	return math.Round(1000*min(*part/whole, 1)) / 10
}
