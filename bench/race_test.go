package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"tsbench/internal/backend"
	"tsbench/internal/backend/backendtest"
	"tsbench/internal/host"
	"tsbench/internal/plan"
	"tsbench/internal/plancheck"
	"tsbench/internal/world"
	"tsbench/internal/world/worldtest"
	"tsbench/ops"
	"tsbench/report"
)

// server is the CPU posing as GPUs on real links. Its programs move nothing, and a call
// takes what cost says. One that costs nothing cannot be loaded.
type server struct {
	backend.Backend
	cost  func(*plan.Program) time.Duration
	spent *[]time.Duration // by rank 0, in each program
	free  int64            // bytes for each rank
}

func newServer(ranks int, cost func(*plan.Program) time.Duration) server {
	return server{host.New(ranks), cost, new([]time.Duration), 64 << 30}
}

func (s server) Info() backend.Info {
	info := s.Backend.Info()
	info.Placement, info.Slices, info.SlowestRate, info.CacheBytes = backend.PlacementGPUs, 132, 0, 1<<10
	return info
}

func (s server) Open(ctx context.Context, w world.World, opts backend.Options) (backend.Device, error) {
	d, err := s.Backend.Open(ctx, w, opts)
	return serverDevice{d, s, w.Rank()}, err
}

type serverDevice struct {
	backend.Device
	server server
	rank   plan.Rank
}

func (d serverDevice) Free() int64       { return d.server.free }
func (serverDevice) Reserve(int64) error { return nil }
func (serverDevice) Fill(backend.Span)   {}

func (d serverDevice) CanRun(needs plan.Needs) error {
	if d.Device == nil || !needs.Peers {
		return nil
	}
	return d.Device.CanRun(plan.Needs{Peers: true})
}

func (d serverDevice) Load(p *plan.Program, _ plan.Layout, _ backend.Clock) (backend.Program, error) {
	loaded := &serverProgram{device: d, call: d.server.cost(p)}
	if loaded.call == 0 {
		return nil, errors.New("no room")
	}
	return loaded, nil
}

type serverProgram struct {
	backend.Program
	device      serverDevice
	call, spent time.Duration
}

func (p *serverProgram) Prepare(int) error { return nil }
func (p *serverProgram) Run(calls int)     { p.spent += time.Duration(calls) * p.call }

func (p *serverProgram) Time(calls int, _ bool) (backend.Sample, error) {
	p.Run(calls)
	return backend.Sample{Elapsed: time.Duration(calls) * p.call, Unwaited: true}, nil
}

func (p *serverProgram) Close() error {
	if p.device.rank == 0 {
		*p.device.server.spent = append(*p.device.server.spent, p.spent)
	}
	return nil
}

func adaptive(ranks int) Config { return Config{GroupSize: ranks, Warmup: Adaptive, Samples: 1} }

// onNVLink costs a plan by its busiest link. TMA on 32 blocks is the fastest by a tenth.
func onNVLink(p *plan.Program) time.Duration {
	cost := 5*time.Microsecond + time.Duration(busiestLink(p)/400)
	switch {
	case p.Needs().TMA && p.Slices() == 32:
		return cost
	case p.Needs().TMA:
		return cost * 11 / 10
	}
	return cost * 12 / 10
}

func TestTheRaceIsCheapAndFindsTheBlockCount(t *testing.T) {
	for _, bytes := range []int64{4 << 20, 32 << 20, 256 << 20, 8 << 30} {
		s := newServer(8, func(p *plan.Program) time.Duration {
			if p.Flags == 0 && p.Buffers[0].Bytes == gpuCopyBytes {
				return 0 // the ceiling is no part of this
			}
			return onNVLink(p)
		})
		rows, err := measure(t, s, adaptive(8), sized("allgather", 8, bytes/16, ops.Auto))
		if err != nil || rows[0].Chosen != "tma" || rows[0].Config != "blocks=32" {
			t.Fatalf("%d bytes: %+v, %v", bytes, rows, err)
		}
		var race time.Duration
		for _, spent := range (*s.spent)[:len(*s.spent)-1] {
			race += spent
		}
		call := time.Duration(*rows[0].TimeUS * 1e3)
		if warmUp := time.Duration(warmUpCalls(call)) * call; race > warmUp*7/2 {
			t.Errorf("%d bytes: the race took %v, and the winner's warm-up %v", bytes, race, warmUp)
		}
	}
}

func TestPlansThatCannotWinAreLeftOut(t *testing.T) {
	for _, test := range []struct {
		op       string
		bytes    int64
		in, gone string
	}{
		{"allgather", 8 << 30, "push pull tma ce ring", "ll"}, {"allreduce", 1 << 30, "two-shot ring", "ll one-shot"}, {"allreduce", 64 << 10, "ll one-shot two-shot", ""},
	} {
		r := &rank{Config: adaptive(8), device: serverDevice{}, info: newServer(8, nil).Info(), free: 1 << 40, target: ops.Target{Slices: 132}}
		entries, _ := r.lineUp(sized(test.op, 8, test.bytes/16, ops.Auto))
		for _, name := range strings.Fields(test.in + " " + test.gone) {
			entered := slices.ContainsFunc(entries[0].candidates, func(c candidate) bool { return c.name == name })
			if entered != slices.Contains(strings.Fields(test.in), name) {
				t.Errorf("%s of %d bytes: that %s is a candidate is %v", test.op, test.bytes, name, entered)
			}
		}
	}
}

func TestACandidateOrCeilingThatCannotLoadCostsNoRow(t *testing.T) {
	s := newServer(4, func(p *plan.Program) time.Duration {
		if p.Needs().TMA || p.Buffers[0].Bytes == gpuCopyBytes {
			return 0
		}
		return onNVLink(p)
	})
	config, notes := adaptive(4), ""
	config.Note = func(text string) { notes += text }
	rows, err := measure(t, s, config, sized("allgather", 4, 1<<20, ops.Auto))
	if row := rows[0]; err != nil || row.Status != report.StatusUnchecked || row.LimitPct != nil || row.Note != "left out tma: no room" {
		t.Errorf("%+v, %v", row, err)
	}
	if !strings.Contains(notes, "rows have no limit") {
		t.Errorf("the notes are %q", notes)
	}
	rows, _ = measure(t, newServer(4, func(*plan.Program) time.Duration { return 0 }), config, sized("allgather", 4, 8, ops.Auto))
	if rows[0].Status != report.StatusError {
		t.Errorf("with no candidate left, the row is %s", rows[0].Status)
	}
}

// onMesh times member 0's moves where each peer has a link of its own, of 100 GB/s. Moves that
// share a block run one after another.
func onMesh(p *plan.Program) time.Duration {
	ends := make([]time.Duration, p.Slices())
	for m, counted := range p.Steps() {
		move, ok := counted.Step.(plan.Move)
		if !ok || m != 0 || move.Src[0].Member == move.Dst[0].Member {
			continue
		}
		var start time.Duration
		blocks := int(min(plan.Pieces(move.Bytes, move.Tile), int64(len(ends))))
		for i := range blocks {
			start = max(start, ends[(move.First+i)%len(ends)])
		}
		for i := range blocks {
			ends[(move.First+i)%len(ends)] = start + time.Duration(move.Bytes/100)
		}
	}
	return slices.Max(ends)
}

func TestAllLinksOfAMeshAreUsedAndCounted(t *testing.T) {
	rows, err := measure(t, newServer(4, onMesh), adaptive(4), sized("alltoall", 4, 1<<24, "push", "pull", "tma"))
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range rows {
		if got := fmt.Sprintf("%.0f GB/s, %.0f%%", *row.BusBWGBs, *row.LimitPct); got != "300 GB/s, 100%" {
			t.Errorf("%s reached %s of three links", row.Algo, got)
		}
	}
}

// Ranks that share a device pose as GPUs of their own, so that the plans, the race and the ceiling of
// real links all run on the real kernels.
func TestPlansForRealLinksAreSafeAndRight(t *testing.T) {
	backendtest.Each(t, func(t *testing.T, kind backendtest.Backend) {
		elements := int64(40_003)
		pose := func(info *backend.Info) {
			info.Placement, info.Slices, info.CacheBytes = backend.PlacementGPUs, 5, 1<<30
		}
		check := func(p *plan.Program, loaded backend.Program) backend.Program {
			if _, err := plancheck.Check(p); err != nil {
				t.Error(err)
			}
			return loaded
		}
		if kind.Name == "cuda" {
			elements, pose = 40_000_008, func(info *backend.Info) { info.Placement = backend.PlacementGPUs }
			check = func(_ *plan.Program, loaded backend.Program) backend.Program { return loaded }
		}
		var cases []Case
		for _, op := range []string{"alltoall", "alltoallv", "allgather", "scatter", "gather"} {
			cases = append(cases, sized(op, 4, elements, "push", "pull", "tma", ops.Auto))
		}
		b := rigged{kind.New(t, 4), pose, check}
		rows, err := measure(t, b, quick(kind, 4), cases...)
		if err != nil {
			t.Fatal(err)
		}
		if wantStatus(t, b, rows, report.StatusOK); kind.Name == "cuda" && rows[0].LimitPct == nil {
			t.Error("the ceiling was not measured")
		}
		for _, row := range rows {
			t.Log(row.Op, row.Algo, row.Chosen, row.Config, row.Status, row.Note)
		}
	})
}

func TestSeveralRanksInEachProcess(t *testing.T) {
	err := worldtest.RunEach(t, "aa", 2, func(job *world.Job) error {
		b, err := host.Join(job)
		if err != nil {
			return err
		}
		config := quick(onHost(), 4)
		config.Job = job
		var out collector
		err = Run(job.Context(), b, config, []Case{sized("allreduce", 4, 1000), sized("alltoall", 4, 9)}, &out)
		if wantStatus(t, b, out.rows, report.StatusOK); len(out.run.Machine.Ranks) != 4 {
			t.Errorf("the machine has %d ranks", len(out.run.Machine.Ranks))
		}
		return err
	})
	if err != nil {
		t.Error(err)
	}
}

func TestASlowFirstCallThroughHostMemoryLosesNoRace(t *testing.T) {
	b := rigged{onHost().New(t, 2), func(info *backend.Info) { info.Placement = backend.PlacementGPUs },
		func(source *plan.Program, p backend.Program) backend.Program {
			if !source.Needs().TMA {
				return taking(p, 6*time.Millisecond)
			}
			next := 9 * time.Millisecond
			return clocked{p, func() (call time.Duration) {
				call, next = next, 5*time.Millisecond
				return call
			}}
		}}
	rows, err := measure(t, b, withoutPeers(onHost(), 2), sized("allgather", 2, 64, ops.Auto))
	if err != nil || rows[0].Chosen != "tma" {
		t.Errorf("got %+v, %v", rows, err)
	}
}
