package cuda

import (
	"strings"
	"sync"
	"testing"

	"tsbench/bench"
	"tsbench/cuda/internal/driver"
	"tsbench/cuda/internal/drivertest"
	"tsbench/cuda/internal/nccl"
	"tsbench/internal/backend"
	"tsbench/internal/plan"
	"tsbench/ops"
)

// loopRun is a run of all-reduces on the host's clock, on two of the stand-in's GPUs.
type loopRun struct {
	loop     backend.Loop
	noMemory bool            // ncclMemAlloc fails
	loaded   func(*nccl.API) // if set, may wrap NCCL's calls
	called   func(src driver.Pointer, elements int64)
}

// run fails on any fault. The stand-in refuses a buffer outside the heap or the registered memory, and
// ranks whose calls differ.
func (r loopRun) run(t *testing.T, algo string, sizes ...int64) (rows rowList) {
	clearLibraryEnvironment(t)
	m := &drivertest.Machine{Touches: touches, Peers: mesh, NCCL: drivertest.NCCL{AnyMemory: r.loop.Iterations > 0, NoMemory: r.noMemory}}
	p := m.Process(0, 1)
	var mu sync.Mutex
	b, err := newBackend(Config{Loop: r.loop}, p.Load, func(path string) (*nccl.API, error) {
		api, err := p.LoadNCCL(path)
		if r.loaded != nil {
			r.loaded(api)
		}
		allReduce := api.AllReduce
		api.AllReduce = func(src, dst driver.Pointer, n int64, t nccl.DataType, op nccl.RedOp, c nccl.Comm, s driver.Stream) nccl.Result {
			mu.Lock()
			r.called(src, n)
			mu.Unlock()
			return allReduce(src, dst, n, t, op, c, s)
		}
		return api, err
	})
	if err != nil {
		t.Fatal(err)
	}
	var cases []bench.Case
	for _, bytes := range sizes {
		cases = append(cases, bench.Case{Op: ops.Find("allreduce"), Case: ops.Case{Type: ops.Float16, Bytes: bytes}, Algos: []bench.Algo{{Name: algo}}})
	}
	if err := bench.Run(t.Context(), b, bench.Config{Clock: backend.ClockHost, Samples: 1, Inner: 1}, cases, &rows); err != nil || len(m.Faults()) > 0 {
		t.Fatal(err, strings.Join(m.Faults(), "\n"))
	}
	return rows
}

func TestTheHostClockMakesTheLoopOfNCCLTests(t *testing.T) {
	const ranks, small, large = 2, 4096, 1 << 20
	for _, test := range []struct {
		algo          string
		loop          backend.Loop
		calls, places int // of the small case, on each rank
	}{
		{ops.NCCL, backend.Loop{}, 1, 1},
		{ops.NCCL, backend.Loop{Iterations: 5, Aggregate: 3, Blocking: backend.UntimedBarrier}, 1 + 15, 15},
		{ops.NCCL, backend.Loop{Iterations: 4, Aggregate: 1, Blocking: backend.WaitAndBarrier}, 1 + 4, 4},
		{ops.NCCLSymmetric, backend.Loop{Iterations: 4, Aggregate: 2, GraphLaunches: 3}, 1 + 8, 8},
	} {
		calls, places := 0, map[driver.Pointer]bool{}
		rows := loopRun{loop: test.loop, called: func(src driver.Pointer, elements int64) {
			if elements == small/2 {
				calls, places[src] = calls+1, true
			}
		}}.run(t, test.algo, small, large)
		const untimed = 2 // one call connects, and one looks for a straggler
		if calls != ranks*(untimed+test.calls) || len(places) != ranks*test.places || rows[0].Clock != "host" || *rows[0].TimeUS <= 0 {
			t.Errorf("%+v: %d calls at %d places, on the %s clock", test, calls, len(places), rows[0].Clock)
		}
	}
}

func TestTheLoopOfNCCLTestsTakesItsBuffersFromNCCLIfItCan(t *testing.T) {
	for _, test := range []struct {
		loop           backend.Loop
		noMemory, want bool
	}{{want: false}, {loop: backend.Loop{Iterations: 1, Aggregate: 1}, want: true}, {loop: backend.Loop{Iterations: 1, Aggregate: 1}, noMemory: true}} {
		var heaps sync.Map
		got := false
		rows := loopRun{loop: test.loop, noMemory: test.noMemory,
			loaded: func(api *nccl.API) {
				allocate := api.Registration.MemAlloc
				api.Registration.MemAlloc = func(at *driver.Pointer, bytes int64) nccl.Result {
					defer func() { heaps.Store(at.Plus(plan.GuardBytes), true) }()
					return allocate(at, bytes)
				}
			},
			called: func(src driver.Pointer, _ int64) {
				_, fromNCCL := heaps.Load(src)
				got = got || fromNCCL
			}}.run(t, ops.NCCL, 4096)
		if got != test.want || rows[0].TimeUS == nil {
			t.Errorf("%+v: from NCCL: %v; %s", test, got, rows.outline())
		}
	}
}
