package bench

import (
	"cmp"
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
	const oneLost = "left out 1 of cublas's GEMM kernels: no room"
	for name, test := range map[string]struct {
		fails        func(config string, load int) bool
		config, note string
	}{
		"in its first heat": {func(config string, _ int) bool { return config == "cublaslt heuristic=2" }, "cublaslt heuristic=5", oneLost},
		"in the final":      {func(config string, load int) bool { return config == "cublaslt heuristic=5" && load == 2 }, "cublaslt heuristic=6", oneLost},
		"all of them":       {func(config string, _ int) bool { return config != "" }, "cublaslt heuristic=1", "no room"},
	} {
		loads := map[string]int{}
		s := newServer(1, func(p *plan.Program) time.Duration {
			config := p.GemmConfig()
			if loads[config]++; test.fails(config, loads[config]) {
				return 0
			}
			return cmp.Or(map[string]time.Duration{"cublaslt heuristic=5": 80, "cublaslt heuristic=6": 82}[config], 100) * time.Microsecond
		})
		c := gemm(ops.Find("gemm"), elem.BFloat16, 1, 4096, 4096, 4096)
		c.Algos = []Algo{{Name: "cublas"}}
		if rows, _ := measure(t, withCuBLAS{s}, adaptive(1), c); rows[0].Config != test.config || rows[0].Note != test.note {
			t.Errorf("%s: got %q with the note %q", name, rows[0].Config, rows[0].Note)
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
