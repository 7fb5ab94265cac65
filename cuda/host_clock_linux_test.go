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

// The stand-in refuses a buffer outside the heap or the registered memory, and ranks whose calls differ.
func TestTheHostClockMakesTheLoopOfNCCLTests(t *testing.T) {
	const ranks, small, large = 2, 4096, 1 << 20
	for _, test := range []struct {
		algo          string
		loop          backend.Loop
		calls, places int // of the small case, on each rank
	}{
		{ops.NCCL, backend.Loop{}, 1, 1},
		{ops.NCCL, backend.Loop{Iterations: 5, Aggregate: 3, Blocking: backend.UntimedBarrier}, 15, 15},
		{ops.NCCL, backend.Loop{Iterations: 4, Aggregate: 1, Blocking: backend.WaitAndBarrier}, 4, 4},
		{ops.NCCLSymmetric, backend.Loop{Iterations: 4, Aggregate: 2, GraphLaunches: 3}, 8, 8},
	} {
		clearLibraryEnvironment(t)
		m := &drivertest.Machine{Touches: touches, Peers: mesh, NCCL: drivertest.NCCL{AnyMemory: true}}
		p := m.Process(0, 1)
		var mu sync.Mutex
		calls, places := 0, map[driver.Pointer]bool{}
		load := func(path string) (*nccl.API, error) {
			api, err := p.LoadNCCL(path)
			allReduce := api.AllReduce
			api.AllReduce = func(src, dst driver.Pointer, n int64, t nccl.DataType, op nccl.RedOp, c nccl.Comm, s driver.Stream) nccl.Result {
				if n == small/2 {
					mu.Lock()
					calls, places[src] = calls+1, true
					mu.Unlock()
				}
				return allReduce(src, dst, n, t, op, c, s)
			}
			return api, err
		}
		b, err := newBackend(Config{Loop: test.loop}, p.Load, load)
		if err != nil {
			t.Fatal(err)
		}
		var cases []bench.Case
		for _, bytes := range []int64{small, large} {
			cases = append(cases, bench.Case{Op: ops.Find("allreduce"), Case: ops.Case{Type: ops.Float16, Bytes: bytes}, Algos: []bench.Algo{{Name: test.algo}}})
		}
		var rows rowList
		if err := bench.Run(t.Context(), b, bench.Config{Clock: backend.ClockHost, Samples: 1, Inner: 1}, cases, &rows); err != nil || len(m.Faults()) > 0 {
			t.Fatal(err, strings.Join(m.Faults(), "\n"))
		}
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
		clearLibraryEnvironment(t)
		m := &drivertest.Machine{Touches: touches, Peers: mesh, NCCL: drivertest.NCCL{AnyMemory: true, NoMemory: test.noMemory}}
		p := m.Process(0, 1)
		var heaps, sources sync.Map
		load := func(path string) (*nccl.API, error) {
			api, err := p.LoadNCCL(path)
			allocate, allReduce := api.Registration.MemAlloc, api.AllReduce
			api.Registration.MemAlloc = func(at *driver.Pointer, bytes int64) nccl.Result {
				defer func() { heaps.Store(at.Plus(plan.GuardBytes), true) }()
				return allocate(at, bytes)
			}
			api.AllReduce = func(src, dst driver.Pointer, n int64, t nccl.DataType, op nccl.RedOp, c nccl.Comm, s driver.Stream) nccl.Result {
				_, fromNCCL := heaps.Load(src)
				sources.Store(fromNCCL, true)
				return allReduce(src, dst, n, t, op, c, s)
			}
			return api, err
		}
		b, err := newBackend(Config{Loop: test.loop}, p.Load, load)
		if err != nil {
			t.Fatal(err)
		}
		c := bench.Case{Op: ops.Find("allreduce"), Case: ops.Case{Type: ops.Float16, Bytes: 4096}, Algos: []bench.Algo{{Name: ops.NCCL}}}
		var rows rowList
		err = bench.Run(t.Context(), b, bench.Config{Clock: backend.ClockHost, Samples: 1, Inner: 1}, []bench.Case{c}, &rows)
		if _, got := sources.Load(true); err != nil || len(m.Faults()) > 0 || got != test.want || rows[0].TimeUS == nil {
			t.Errorf("%+v: from NCCL: %v; %s, %v %v", test, got, rows.outline(), err, m.Faults())
		}
	}
}
