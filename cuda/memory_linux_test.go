package cuda

import (
	"context"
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

// crowded has another program fill GPU 1 during the first load of a plan that matches.
type crowded struct {
	*Backend
	machine *drivertest.Machine
	matches func(plan.Needs) bool
}

func (c crowded) Open(ctx context.Context, w world.World, opts backend.Options) (backend.Device, error) {
	d, err := c.Backend.Open(ctx, w, opts)
	return &crowdedDevice{Device: d, by: c, spared: w.Rank() != 1}, err
}

type crowdedDevice struct {
	backend.Device
	by     crowded
	spared bool
}

func (d *crowdedDevice) Load(p *plan.Program, layout plan.Layout, clock backend.Clock) (backend.Program, error) {
	if !d.spared && d.by.matches(p.Needs()) {
		d.spared = true
		defer d.by.machine.Crowd(1, 1<<20)()
	}
	return d.Device.Load(p, layout, clock)
}

// runCrowded times two cases by one algorithm.
func runCrowded(t *testing.T, c bench.Case, matches func(plan.Needs) bool) (rowList, error) {
	var machine *drivertest.Machine
	top := topology{gpus: 2, ranks: 2, peers: mesh, cases: []bench.Case{c, c},
		machine: func(m *drivertest.Machine) { machine = m },
		wrap:    func(b *Backend) backend.Backend { return crowded{b, machine, matches} }}
	return top.run(t, backend.ClockGraph)
}

func TestNCCLIsNotCalledWhileAGPUIsFull(t *testing.T) {
	c := allReduces(2, 1<<20)[0]
	c.Algos = []bench.Algo{{Name: "nccl"}}
	rows, err := runCrowded(t, c, func(n plan.Needs) bool { return n.Library })
	got := rows.outline()
	if exit.CodeOf(err) != exit.CannotRun || !strings.HasPrefix(got, "nccl:error nccl:ran |") || !strings.Contains(got, "NCCL's calls need 32MiB, and 1MiB is free") {
		t.Errorf("got %s (%v)", got, err)
	}
}

func TestCuBLASLtGetsItsWorkspaceOnceThereIsRoom(t *testing.T) {
	c := bench.Case{Op: ops.Find("ag-gemm"), Case: ops.Case{Type: elem.Float16, Members: 2, M: 16, N: 32, K: 48}, Algos: []bench.Algo{{Name: "serial"}}}
	c.Bytes = c.Op.Product.Bytes(c.Case)
	rows, err := runCrowded(t, c, func(n plan.Needs) bool { return n.CuBLAS })
	got := rows.outline()
	if err != nil || !strings.HasPrefix(got, "serial:ran serial:ran |") || !strings.Contains(got, "left out") {
		t.Errorf("got %s (%v)", got, err)
	}
}
