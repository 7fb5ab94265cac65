package cuda

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"tsbench/bench"
	"tsbench/cuda/internal/driver"
	"tsbench/cuda/internal/drivertest"
	"tsbench/internal/backend"
	"tsbench/internal/elem"
	"tsbench/internal/plan"
	"tsbench/internal/world"
	"tsbench/ops"
	"tsbench/report"
)

// oneQueue sees the flags of plain launches as a single hardware queue would.
type oneQueue struct {
	mu       sync.Mutex
	captures int
	written  map[driver.Pointer]uint64
	early    map[driver.Pointer]bool // a wait came before its word had the value
	ordered  int                     // waits that came after
	stuck    int                     // writes that came behind a wait for them
	copies   copyRaces
	gemms    gemmOrder
}

func (q *oneQueue) watch(api *driver.API) {
	q.written, q.early = map[driver.Pointer]uint64{}, map[driver.Pointer]bool{}
	plain := func() bool {
		q.mu.Lock()
		defer q.mu.Unlock()
		return q.captures == 0
	}
	q.copies.watch(api, plain)
	begin, end, batch := api.StreamBeginCapture, api.StreamEndCapture, api.StreamBatchMemOp
	count := func(captures int) {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.captures += captures
	}
	api.StreamBeginCapture = func(s driver.Stream, mode int32) driver.Result { count(1); return begin(s, mode) }
	api.StreamEndCapture = func(s driver.Stream, g *driver.Graph) driver.Result { count(-1); return end(s, g) }
	api.StreamBatchMemOp = func(s driver.Stream, count uint32, ops []driver.MemOp, flags uint32) driver.Result {
		q.mu.Lock()
		defer q.mu.Unlock()
		for _, op := range ops[:count] {
			switch {
			case q.captures > 0:
			case op.Operation == driver.WriteValue64:
				if q.written[op.Address] = op.Value; q.early[op.Address] {
					q.stuck++
				}
			case q.written[op.Address] < op.Value:
				q.early[op.Address] = true
			default:
				q.ordered++
			}
		}
		return batch(s, count, ops, flags)
	}
	q.gemms.watch(api, plain)
}

// lateRank makes one rank sleep before it queues a sample.
type lateRank struct {
	*Backend
	late    plan.Rank
	by      time.Duration
	twoGPUs bool // each has two of the four ranks, and not one all of them
}

type lateDevice struct {
	backend.Device
	by time.Duration
}

type lateProgram struct {
	backend.Program
	by time.Duration
}

// Info has little pinned memory, which keeps the link's probes short.
func (b lateRank) Info() backend.Info {
	info := b.Backend.Info()
	info.HostBytes = 8 << 20
	return info
}

func (b lateRank) Open(ctx context.Context, w world.World, opts backend.Options) (backend.Device, error) {
	d, err := b.Backend.Open(ctx, w, opts)
	if w.Rank() == b.late {
		d = lateDevice{d, b.by}
	}
	return d, err
}

func (d lateDevice) Load(p *plan.Program, layout plan.Layout, clock backend.Clock) (backend.Program, error) {
	program, err := d.Device.Load(p, layout, clock)
	if !p.Needs().Rising {
		return program, err
	}
	return lateProgram{program, d.by}, err
}

func (p lateProgram) Time(calls int, waits bool) (backend.Sample, error) {
	time.Sleep(p.by)
	return p.Program.Time(calls, waits)
}

func runWithLateRank(t *testing.T, late lateRank, config bench.Config, c bench.Case) (q *oneQueue, rows rowList, err error) {
	clearLibraryEnvironment(t)
	q = new(oneQueue)
	gpus := []int{0}
	if late.twoGPUs {
		gpus = append(gpus, 1)
	}
	p := (&drivertest.Machine{Peers: mesh, Touches: touches}).Process(gpus...)
	late.Backend, err = newBackend(Config{Ranks: 4, Oversubscribe: true}, func() (*driver.API, error) {
		api, err := p.Load()
		q.watch(api)
		return api, err
	}, p.LoadNCCL)
	if err != nil {
		t.Fatal(err)
	}
	late.cublas.load = p.LoadCuBLAS
	config.Samples, config.Inner = 1, 3
	err = bench.Run(t.Context(), late, config, []bench.Case{c}, &rows)
	return q, rows, err
}

func TestEventsOrderTheCopiesOfRanksThatShareAGPU(t *testing.T) {
	check := func(config bench.Config, op *ops.Op, c ops.Case, algo bench.Algo) {
		t.Run(fmt.Sprint(op.Name, " ", algo.Name, " ", c.Bytes, " no-peers=", config.NoPeers, " group=", config.GroupSize), func(t *testing.T) {
			config.Timeout = 10 * time.Second
			q, rows, err := runWithLateRank(t, lateRank{late: 1, by: 2 * time.Millisecond}, config, bench.Case{Op: op, Case: c, Algos: []bench.Algo{algo}})
			ordered, racing := q.copies.count()
			if err != nil || rows[0].Status != report.StatusUnchecked || ordered == 0 || racing > 0 || len(q.early) > 0 {
				t.Errorf("%d pairs of copies are in order and %d race, and %d flags were awaited: %s, %v", ordered, racing, len(q.early), rows.outline(), err)
			}
		})
	}
	copies := bench.Algo{Name: "ce", Tuning: ops.Tuning{SlotBytes: 300 << 10}}
	for _, name := range []string{"allgather", "reducescatter", "allreduce", "alltoall", "broadcast"} {
		for _, bytes := range []int64{64, 4 << 20} { // the second has several rounds, and is also paced
			check(bench.Config{NoPeers: true}, ops.Find(name), ops.Case{Type: elem.Float16, Bytes: bytes, Root: 1}, copies)
		}
	}
	check(bench.Config{NoPeers: true, GroupSize: 2}, ops.Find("allreduce"), ops.Case{Type: elem.Float16, Bytes: 64}, copies)
	for _, op := range ops.Products()[:3] {
		check(bench.Config{NoPeers: true}, op, ops.Case{Type: elem.Float16, M: 8192, N: 256, K: 256}, bench.Algo{Name: "chunked"})
	}
}

// The late root's own GPU has one of its three receivers. No event reaches the other two.
func TestAGroupOnTwoGPUsQueuesEachGPUsSignalsBeforeItsWaits(t *testing.T) {
	c := bench.Case{Op: ops.Find("broadcast"), Case: ops.Case{Type: elem.Float16, Bytes: 2, Root: 1}, Algos: []bench.Algo{{Name: "ce"}}}
	q, _, err := runWithLateRank(t, lateRank{late: 1, by: 50 * time.Millisecond, twoGPUs: true}, bench.Config{NoPeers: true}, c)
	if err != nil || len(q.early) != 2 || q.ordered == 0 {
		t.Errorf("%d waits came before their signals and %d after, want only the other GPU's 2 ranks early: %v", len(q.early), q.ordered, err)
	}
}

func TestTheHostClockTimesNoWaitForAPeersLaunches(t *testing.T) {
	c := bench.Case{Op: ops.Find("allgather"), Case: ops.Case{Type: elem.Float16, Bytes: 64}, Algos: []bench.Algo{{Name: "ce"}}}
	q, _, err := runWithLateRank(t, lateRank{late: 1, by: 50 * time.Millisecond}, bench.Config{NoPeers: true, Clock: backend.ClockHost}, c)
	if err != nil || q.stuck == 0 {
		t.Errorf("no wait was queued before the late rank's signal: %v", err)
	}
}

func TestTheFusedGemmNeverOvertakesTheStreamThatFeedsIt(t *testing.T) {
	for _, op := range ops.Products()[:3] {
		c := bench.Case{Op: op, Case: ops.Case{Type: elem.Float16, M: 8192, N: 256, K: 256}, Algos: []bench.Algo{{Name: ops.FusedCE}}}
		q, _, err := runWithLateRank(t, lateRank{late: 1, by: 2 * time.Millisecond}, bench.Config{NoPeers: true}, c)
		if ordered, racing := q.copies.count(); ordered == 0 || racing > 0 {
			t.Errorf("%s: %d pairs of copies are in order, and %d race", op.Name, ordered, racing)
		}
		if err != nil || q.gemms.fed == 0 || q.gemms.overtaken > 0 {
			t.Errorf("%s: %d flags were written ahead of their GEMM, and %d behind it: %v", op.Name, q.gemms.fed, q.gemms.overtaken, err)
		}
	}
}

// The stand-in's queues are always empty, so only the order shows that the wait for a peer ended.
func TestAWaitIsQueuedAnywayOnceTheRunHasTimedOut(t *testing.T) {
	config := bench.Config{NoPeers: true, Timeout: 300 * time.Millisecond}
	c := bench.Case{Op: ops.Find("broadcast"), Case: ops.Case{Type: elem.Float16, Bytes: 2, Root: 1}, Algos: []bench.Algo{{Name: "ce"}}}
	q, _, err := runWithLateRank(t, lateRank{late: 1, by: 2 * config.Timeout}, config, c)
	if len(q.early) != 3 {
		t.Errorf("%d of 3 receivers queued their waits: %v", len(q.early), err)
	}
}
