package cuda

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"tsbench/bench"
	"tsbench/cuda/internal/drivertest"
	"tsbench/internal/backend"
	"tsbench/internal/elem"
	"tsbench/internal/exit"
	"tsbench/internal/plan"
	"tsbench/internal/world"
	"tsbench/ops"
)

// crowded has another program fill GPU 1 during one load: the nth of the plans that match. With an nth
// of 0, it does so once the first of them is loaded, and stays.
type crowded struct {
	*Backend
	machine *drivertest.Machine
	nth     int
	matches func(*plan.Program) bool
}

func (c crowded) Open(ctx context.Context, w world.World, opts backend.Options) (backend.Device, error) {
	d, err := c.Backend.Open(ctx, w, opts)
	if w.Rank() != 1 {
		return d, err
	}
	return &crowdedDevice{Device: d, by: c}, err
}

type crowdedDevice struct {
	backend.Device
	by    crowded
	loads int
}

func (d *crowdedDevice) Load(p *plan.Program, layout plan.Layout, clock backend.Clock) (backend.Program, error) {
	const left = 1 << 20
	if d.by.matches(p) {
		switch d.loads++; d.by.nth {
		case d.loads:
			defer d.by.machine.Crowd(1, left)()
		case 0:
			defer d.by.machine.Crowd(1, left)
		}
	}
	return d.Device.Load(p, layout, clock)
}

// run times a case twice.
func (c crowded) run(t *testing.T, timed bench.Case, algo string, loop backend.Loop) (rowList, error) {
	timed.Algos = []bench.Algo{{Name: algo}}
	top := topology{gpus: 2, ranks: 2, peers: mesh, cases: []bench.Case{timed, timed},
		machine: func(m *drivertest.Machine) { c.machine, m.NCCL.AnyMemory = m, loop.Iterations > 0 },
		wrap:    func(b *Backend) backend.Backend { c.Backend, b.loop = b, loop; return c }}
	if loop.Iterations > 0 {
		return top.run(t, backend.ClockHost)
	}
	return top.run(t, backend.ClockGraph)
}

const fullForNCCL = "NCCL's calls need 32MiB, and 1MiB is free"

func callsNCCL(p *plan.Program) bool { return p.Needs().Library }

func TestAFullGPUCostsOnlyTheRowThatMetIt(t *testing.T) {
	allReduce := allReduces(2, 1<<20)[0]
	gemm := bench.Case{Op: ops.Find("ag-gemm"), Case: ops.Case{Type: elem.Float16, Members: 2, M: 16, N: 32, K: 48}}
	gemm.Bytes = gemm.Op.Product.Bytes(gemm.Case)
	registers := func(p *plan.Program) bool { return p.Library.Mode != plan.Unregistered }
	multiplies := func(p *plan.Program) bool { return p.Needs().CuBLAS }
	for name, test := range map[string]struct {
		crowded
		bench.Case
		algo, first, note string
		code              exit.Code
	}{
		"NCCL's call":           {crowded{nth: 1, matches: callsNCCL}, allReduce, "nccl", "error", fullForNCCL, exit.CannotRun},
		"NCCL's heap":           {crowded{nth: 1, matches: registers}, allReduce, "nccl-sym", "skipped", "registered buffers need", exit.OK},
		"a mode of nccl-best":   {crowded{nth: 1, matches: registers}, allReduce, "nccl-best", "ran", "left out nccl-reg: registered buffers need", exit.OK},
		"a later mode":          {crowded{nth: 2, matches: registers}, allReduce, "nccl-best", "ran", "left out nccl-sym: rank 1: the GPU is out of memory", exit.OK},
		"cuBLASLt's workspace":  {crowded{nth: 1, matches: multiplies}, gemm, "serial", "ran", "left out 1 of", exit.OK},
		"a heuristic with NCCL": {crowded{nth: 2, matches: registers}, gemm, "nccl-reg", "ran", "left out 1 of nccl-reg's GEMM kernels", exit.OK},
	} {
		t.Run(name, func(t *testing.T) {
			rows, err := test.run(t, test.Case, test.algo, backend.Loop{})
			want := fmt.Sprintf("%[1]s:%s %[1]s:ran |", test.algo, test.first)
			if got := rows.outline(); exit.CodeOf(err) != test.code || !strings.HasPrefix(got, want) ||
				!strings.Contains(rows[0].Note, test.note) || strings.Contains(rows[1].Note, "left out") {
				t.Errorf("got %s (%v), want %s with %q", got, err, want, test.note)
			}
		})
	}
}

func TestTheLoopOfNCCLTestsIsNotCapturedOnAFullGPU(t *testing.T) {
	_, err := crowded{matches: callsNCCL}.run(t, allReduces(2, 1<<20)[0], "nccl", backend.Loop{Iterations: 2, Aggregate: 1, GraphLaunches: 1})
	if exit.CodeOf(err) != exit.CannotRun || !strings.Contains(err.Error(), fullForNCCL) {
		t.Errorf("got %v", err)
	}
}
