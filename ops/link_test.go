package ops

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"tsbench/internal/elem"
	"tsbench/internal/plan"
	"tsbench/internal/plancheck"
)

func eachHostAlgorithm(t *testing.T, test func(*testing.T, *Op, Algorithm)) {
	eachAlgorithm(t, func(t *testing.T, op *Op, algorithm Algorithm) {
		if _, ok := op.hostEngine(algorithm.Name); ok {
			test(t, op, algorithm)
		}
	})
}

func TestPlansThroughHostMemoryPassTheCheckerAndMoveTheFewestBytes(t *testing.T) {
	eachHostAlgorithm(t, func(t *testing.T, op *Op, algorithm Algorithm) {
		rapid.Check(t, func(t *rapid.T) {
			c, target := drawCase(t, op), Target{Slices: rapid.IntRange(1, 3).Draw(t, "CTAs"), NoPeers: true}
			if c.Members == 1 || rapid.IntRange(0, c.Members*c.Members/8).Draw(t, "skip") > 0 { // large groups are slow to check
				return
			}
			engine, _ := op.hostEngine(algorithm.Name)
			variants := builder{Case: Case{Bytes: 64 << 20}, Target: target}.hostVariants(algorithm, engine)
			target.SharedGPU = rapid.Bool().Draw(t, "shared")
			p, err := op.Plan(variants[rapid.IntRange(0, len(variants)-1).Draw(t, "variant")], c, target, Tuning{SlotBytes: rapid.SampledFrom([]int64{0, 2048, 8192}).Draw(t, "chunk")})
			if err != nil {
				t.Fatal(err)
			}
			traffic, err := plancheck.Check(p)
			written, read := op.HostBytes(c)
			if err != nil || traffic.ToHost != written || traffic.FromHost != read || p.Needs().Peers || p.Slices() > target.Slices {
				t.Fatalf("%v; it writes %d and reads %d, want %d and %d; it needs %+v", err, traffic.ToHost, traffic.FromHost, written, read, p.Needs())
			}
		})
	})
}

func TestTheFewestBytesThroughHostMemory(t *testing.T) {
	const s = 24 << 10
	for _, w := range []int64{2, 3, 4, 8} {
		for name, want := range map[string][2]int64{"allgather": {1, w - 1}, "reducescatter": {w - 1, w - 1}, "alltoall": {w - 1, w - 1}, "allreduce": {w, 2*w - 2}} {
			if written, read := Find(name).HostBytes(Case{Members: int(w), Bytes: s}); written != want[0]*s || read != want[1]*s {
				t.Errorf("%s on %d ranks writes %d and reads %d, want %v times %d", name, w, written, read, want, s)
			}
		}
	}
}

func TestTheCheckerRefusesAPeersGPUMemory(t *testing.T) {
	op := Find("allgather")
	p, _ := op.Plan(copyEngine(), Case{Type: elem.Uint8, Members: 2, Bytes: 64}, Target{Slices: 1, NoPeers: true}, Tuning{})
	receives := p.Lanes[0][2].Steps
	fetch := receives[slices.IndexFunc(receives, func(s plan.Step) bool { _, ok := s.(plan.Move); return ok })].(plan.Move)
	fetch.Src[0].Buffer = 0
	if _, err := plancheck.Check(p); err == nil || !strings.Contains(err.Error(), "without peer access touches the input on member 1") {
		t.Errorf("got %v", err)
	}
}

func TestEveryWaitThroughHostMemoryIsNeeded(t *testing.T) {
	for _, algorithm := range []Algorithm{push(), copyEngine(), lowLatency()} {
		for stream := range 3 {
			for index := range 8 {
				p, _ := Find("gather").Plan(algorithm, Case{Type: elem.Uint8, Members: 2, Bytes: 64}, Target{Slices: 1, NoPeers: true}, Tuning{})
				for _, streams := range p.Lanes {
					if stream >= len(streams) || index >= len(streams[stream].Steps) {
						continue
					}
					steps := streams[stream].Steps
					if wait, ok := steps[index].(plan.Wait); ok && !wait.Latches() {
						steps[index] = plan.Delay{}
						if _, err := plancheck.Check(p); err == nil {
							t.Errorf("%s passes without %+v", algorithm.Name, wait)
						}
						steps[index] = wait
					}
				}
			}
		}
	}
}

func TestEveryCuttingIsSafeAndMovesTheFewestBytes(t *testing.T) {
	for name, collective := range map[string]string{"ag-gemm": "allgather", "gemm-rs": "reducescatter", "gemm-ar": "allreduce"} {
		op := Find(name)
		for _, size := range [][2]int64{{2, 2300}, {3, 1100}, {4, 5}} {
			c := shaped(op, int(size[0]), size[1], 8, 8)
			for _, target := range []Target{{Slices: 2, Hopper: true, NoPeers: true}, {Slices: 2, Hopper: true, StreamSignals: true}} {
				b := builder{op: op, Case: c, Target: target, tuning: Tuning{SlotBytes: 4096}}
				splits, _ := b.splits(1)
				for _, cut := range b.cuttings() {
					for _, p := range []*plan.Program{b.overlapped(plan.SM, splits[0], cut), b.overlapped(plan.CE, splits[0], cut), b.overlapped(plan.CE, b.library(), cut)} {
						traffic, err := plancheck.Check(p)
						written, read := Find(collective).HostBytes(Case{Members: c.Members, Bytes: c.Bytes})
						if err != nil || target.NoPeers && (traffic.ToHost != written || traffic.FromHost != read || p.Needs().Peers) {
							t.Errorf("%s on %d, %s, %+v: %v; it writes %d and reads %d, want %d and %d",
								name, c.Members, cut.name, target, err, traffic.ToHost, traffic.FromHost, written, read)
						}
					}
				}
			}
		}
	}
}

func TestTaperedRowBlocksHalve(t *testing.T) {
	op := Find("gemm-rs")
	cuts := builder{op: op, Case: shaped(op, 2, 2048, 8, 8)}.cuttings()
	heights := func(runs []plan.Range) (rows []int64) {
		for _, run := range runs {
			rows = append(rows, run.Count)
		}
		return rows
	}
	if last := cuts[len(cuts)-1]; !slices.Equal(heights(last.sent), []int64{256, 256, 512, 1024}) || !slices.Equal(heights(last.needed), []int64{1024, 512, 256, 256}) {
		t.Errorf("got %+v", last)
	}
}

// Between real GPUs, tiles stay on their own GPU until the spare warps send them.
func TestBetweenGPUsSendsAreSpread(t *testing.T) {
	op := Find("gemm-rs")
	for _, own := range []bool{false, true} {
		p, _ := op.Plan(op.Algorithms()[0], shaped(op, 8, 2048, 8192, 3584), Target{Slices: 132, Hopper: true, OwnGPUs: own, SharedGPU: !own}, Tuning{})
		first := p.Lanes[0][1].Steps[0].(plan.Gemm).Blocks[0]
		if stays := first.Out[0].Member == 0; stays != own {
			t.Errorf("with GPUs of their own %v, %s stores on member %d", own, p.GemmConfig(), first.Out[0].Member)
		}
	}
}

func TestFusedCELeavesSMsForCopiesWithinAGPU(t *testing.T) {
	op := Find("ag-gemm")
	algorithm, _ := op.Algorithm(FusedCE)
	for _, noPeers := range []bool{false, true} {
		p, _ := op.Plan(algorithm, shaped(op, 2, 2048, 4096, 4096), Target{Slices: 66, Hopper: true, SharedGPU: true, StreamSignals: true, NoPeers: noPeers}, Tuning{})
		if all := p.Slices() == 66; all != noPeers {
			t.Errorf("without peers %v, it takes %d SMs", noPeers, p.Slices())
		}
	}
}

func TestTheCopyEnginesChunksGrowWhereEachHasSeveralReaders(t *testing.T) {
	op, c := Find("allgather"), Case{Type: elem.Uint8, Members: 4, Bytes: 4 * 13 << 20}
	p, _ := op.Plan(copyEngine(), c, Target{Slices: 1, NoPeers: true}, Tuning{})
	var sent []int64
	for _, step := range p.Lanes[0][1].Steps {
		if move, ok := step.(plan.Move); ok {
			sent = append(sent, move.Bytes>>20)
		}
	}
	if _, err := plancheck.Check(p); err != nil || !slices.Equal(sent, []int64{1, 3, 9}) {
		t.Errorf("it sends %v MiB: %v", sent, err)
	}
}

func TestOnlyASharedLinkKeepsSendsOneChunkAhead(t *testing.T) {
	paced := copyEngine()
	paced.form.paced = true
	for shared, want := range map[bool]int{false: 3, true: 2} {
		p, _ := Find("alltoall").Plan(paced, Case{Type: elem.Uint8, Members: 2, Bytes: 64 << 20}, Target{Slices: 1, NoPeers: true, SharedGPU: shared}, Tuning{})
		unheld := 0
		for _, step := range p.Lanes[0][1].Steps[1:] { // the sends, after their fork
			if _, waits := step.(plan.Wait); waits {
				break
			} else if _, sends := step.(plan.Move); sends {
				unheld++
			}
		}
		if unheld != want {
			t.Errorf("on a shared GPU %v: %d chunks go out before the first is fetched, want %d", shared, unheld, want)
		}
	}
}
