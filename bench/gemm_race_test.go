package bench

import (
	"slices"
	"strings"
	"testing"
	"time"

	"tsbench/internal/backend"
	"tsbench/internal/elem"
	"tsbench/internal/plan"
	"tsbench/ops"
	"tsbench/report"
)

// withCuBLAS is a server that can load any plan.
type withCuBLAS struct{ backend.Backend }

func (withCuBLAS) Supports(plan.Needs) error { return nil }

func TestBothRivalsRunTheFastestOfTheirKernels(t *testing.T) {
	costs := map[string]time.Duration{"tile=128x256 stages=4 cluster=1x2": 90, "heuristic=8": 80, "heuristic=9": 10}
	s := newServer(1, func(p *plan.Program) time.Duration {
		for config, cost := range costs {
			if strings.Contains(p.GemmConfig(), config) {
				return cost * time.Microsecond
			}
		}
		return 100 * time.Microsecond
	})
	c := gemm(ops.Find("gemm"), elem.BFloat16, 1, 4096, 4096, 4096)
	c.Algos = []Algo{{Name: ops.Fused}, {Name: "cublas"}}
	rows, err := measure(t, withCuBLAS{s}, adaptive(1), c)
	if err != nil || *rows[0].TimeUS != 90 || *rows[1].TimeUS != 80 || rows[1].Config != "cublaslt heuristic=8" {
		t.Errorf("got %+v, %v", rows, err)
	}
}

func TestAKernelThatCannotBeLoadedIsNamedAndTheRestStillRace(t *testing.T) {
	costs := map[string]time.Duration{"cublaslt heuristic=2": 0, "cublaslt heuristic=5": 80}
	s := newServer(1, func(p *plan.Program) time.Duration {
		if cost, listed := costs[p.GemmConfig()]; listed {
			return cost * time.Microsecond
		}
		return 100 * time.Microsecond
	})
	c := gemm(ops.Find("gemm"), elem.BFloat16, 1, 4096, 4096, 4096)
	c.Algos = []Algo{{Name: "cublas"}}
	rows, err := measure(t, withCuBLAS{s}, adaptive(1), c)
	if err != nil || *rows[0].TimeUS != 80 || rows[0].Note != "left out 1 of cublas's GEMM kernels: no room" {
		t.Errorf("got %+v, %v", rows, err)
	}
}

func TestASpeedupNamesTheRivalsThatCouldNotRun(t *testing.T) {
	inSeries := func(p *plan.Program) bool { return p.Needs().CuBLAS && p.Flags > 0 }
	for want, fails := range map[string]func(*plan.Program) bool{
		"in the overlap columns, serial left out 1 of ": func(p *plan.Program) bool { return inSeries(p) && p.GemmConfig() == "cublaslt heuristic=2" },
		"the overlap columns leave out serial: no room": inSeries,
	} {
		s := newServer(2, func(p *plan.Program) time.Duration {
			if fails(p) {
				return 0
			}
			return 100 * time.Microsecond
		})
		c := gemm(ops.Find("ag-gemm"), elem.BFloat16, 2, 512, 512, 512)
		c.Algos = []Algo{{Name: ops.Fused}}
		rows, err := measure(t, withCuBLAS{s}, adaptive(2), c)
		if err != nil || !strings.Contains(rows[0].Note, want) {
			t.Errorf("got %q (%v), want %q", rows[0].Note, err, want)
		}
	}
}

func TestOneLuckyTurnDoesNotWinARaceOfLongKernels(t *testing.T) {
	const us = time.Microsecond
	for _, c := range []struct {
		order  []int
		times  []time.Duration
		final  []int
		rounds int
	}{
		{[]int{2, 0, 1}, []time.Duration{147 * us, 151 * us, 137 * us}, []int{0, 2}, 1},
		{[]int{2, 0, 1}, []time.Duration{167 * us, 171 * us, 137 * us}, []int{2}, 0},
		{[]int{2, 0, 1, 3}, []time.Duration{14700 * us, 15100 * us, 13700 * us, 15400 * us}, []int{0, 1, 2}, 3},
	} {
		if final, rounds := finalOf(c.order, c.times); !slices.Equal(final, c.final) || rounds != c.rounds {
			t.Errorf("%v: %v run %d times more", c.times, final, rounds)
		}
	}
}

type asAmpere struct{ backend.Backend }

func (a asAmpere) Info() backend.Info {
	info := a.Backend.Info()
	info.Hopper = false
	return info
}

func TestAChipWithOnlyThePlainKernelSaysThatFusedIsNotTuned(t *testing.T) {
	s := newServer(1, func(*plan.Program) time.Duration { return time.Millisecond })
	c := gemm(ops.Find("gemm"), elem.BFloat16, 1, 64, 64, 64)
	c.Algos = []Algo{{Name: ops.Fused, Tuning: ops.Tuning{PlainGemm: true}}}
	for b, want := range map[backend.Backend]bool{&asAmpere{s}: true, &s: false} {
		rows, err := measure(t, b, adaptive(1), c)
		if err != nil || strings.Contains(rows[0].Config, report.Untuned) != want || strings.Contains(rows[0].Note, "not tuned for this chip") != want {
			t.Errorf("got %+v, %v, want it said: %v", rows, err, want)
		}
	}
}
