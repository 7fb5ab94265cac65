package bench

import (
	"strings"
	"testing"
	"time"

	"tsbench/internal/elem"
	"tsbench/internal/plan"
	"tsbench/ops"
	"tsbench/report"
)

func TestASpeedupNamesEveryRivalThatCouldNotRun(t *testing.T) {
	s := newServer(2, func(p *plan.Program) time.Duration {
		if needs := p.Needs(); needs.CuBLAS && needs.Library || p.GemmConfig() == "cublaslt heuristic=2" {
			return 0
		}
		return 100 * time.Microsecond
	})
	c := gemm(ops.Find("ag-gemm"), elem.BFloat16, 2, 512, 512, 512)
	c.Algos = []Algo{{Name: ops.Fused}}
	rows, err := measure(t, withCuBLAS{s}, adaptive(2), c)
	for _, want := range []string{"cublas's GEMM alone left out 1 of", "in the overlap columns, serial left out 1 of", "the overlap columns leave out nccl-best: "} {
		if err != nil || !strings.Contains(rows[0].Note, want) {
			t.Errorf("got %q (%v), want %q", rows[0].Note, err, want)
		}
	}
}

func TestARowIsSkippedOrSaysWhichOfItsRivalsDidNotFit(t *testing.T) {
	for _, test := range []struct {
		op         string
		side, free int64
		status     report.Status
		note       string
	}{
		{"gemm-rs", 512, 3584 << 10, report.StatusSkipped, "each rank needs"}, // only the rivals would fit
		{"ag-gemm", 256, 1024 << 10, report.StatusUnchecked, "in the overlap columns, serial left out "},
		{"ag-gemm", 256, 1536 << 10, report.StatusUnchecked, "the overlap columns leave out serial's communication alone: each rank needs"},
	} {
		s := newServer(2, func(*plan.Program) time.Duration { return 100 * time.Microsecond })
		s.free = test.free
		c := gemm(ops.Find(test.op), elem.BFloat16, 2, test.side, test.side, test.side)
		c.Algos = []Algo{{Name: ops.Fused}}
		if rows, _ := measure(t, withCuBLAS{s}, adaptive(2), c); rows[0].Status != test.status || !strings.Contains(rows[0].Note, test.note) {
			t.Errorf("%+v: got %s: %s", test, rows[0].Status, rows[0].Note)
		}
	}
}
