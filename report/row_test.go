package report

import "testing"

func TestOnlyASmallGEMMMayStartLate(t *testing.T) {
	for _, test := range []struct {
		k      int64
		timeUS float64
		want   bool
	}{{0, 25, true}, {512, 25, false}, {512, 50, true}} {
		row := Row{Case: Case{K: test.k}, Clock: "graph", TimeUS: &test.timeUS, ExpectedUS: new(5.0), ExpectedPct: new(500 / test.timeUS)}
		if row.FarBelow() != test.want {
			t.Errorf("%+v: got %v", test, !test.want)
		}
	}
}
