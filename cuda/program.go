package cuda

import (
	"errors"
	"slices"

	"tsbench/cuda/internal/cublas"
	"tsbench/cuda/internal/driver"
	"tsbench/internal/backend"
	"tsbench/internal/plan"
	"tsbench/internal/world"
)

// program is one member's plan, ready to queue.
type program struct {
	*device
	addresses
	libraryUse

	base     driver.Pointer // of the heap that it runs in
	clock    backend.Clock
	actions  []action // of one call
	segments []launchedSegment
	codeRoom int64 // the shared memory that every segment's code gets, where ranks share a GPU
	gemm     *gemmArgs
	matmuls  []*cublas.Matmul
	memory   []driver.Pointer
	events   []driver.Event
	graphs   map[int]driver.GraphExec // by number of calls

	calls   uint64 // made with plain launches so far
	backlog int    // actions queued by Run since the queue was last known to be empty

	streamWaits bool
	library     bool
}

func (d *device) Load(source *plan.Program, layout plan.Layout, clock backend.Clock) (backend.Program, error) {
	group, needs := d.opts.Group, source.Needs()
	p := &program{device: d, base: d.heap, clock: clock, graphs: map[int]driver.GraphExec{}, library: needs.Library || needs.Rails,
		addresses: addresses{plan: source, layout: layout, group: group, member: group.Member(d.world.Rank()), heaps: d.heaps}}
	if err := p.joinLibrary(); err != nil {
		return nil, err
	}
	if layout.Host.Bytes > 0 {
		p.staging = d.pin(layout.Host.Bytes)
	}
	if needs.Rising && clock == backend.ClockGraph {
		p.clock = backend.ClockStream
	}
	d.programs[p] = true
	d.zero(p.base.Plus(layout.Private.Offset), layout.Private.Bytes)
	p.loadStreams()
	err := d.agreeOnLoad()
	if err == nil && p.library {
		// On any clock, capturing makes NCCL connect now, while nothing spins.
		err = p.captureAndListen()
	} else if err == nil {
		err = p.capture(1)
	}
	if err != nil {
		// Freeing waits for the GPU, so no rank may start a kernel that waits for one that is still at it.
		p.keep(p.Close())
		return nil, errors.Join(err, d.agreeToRetry())
	}
	return p, nil
}

// agreeOnLoad is agreeToRetry, but a GEMM that cuBLASLt lacks is only unavailable.
func (d *device) agreeOnLoad() error {
	own := errors.Is(d.err, cublas.ErrNoAlgorithm)
	err := d.agreeToRetry()
	if err == nil {
		return nil
	}
	if lacking, _ := world.Gather(d.world, own); slices.Contains(lacking, true) {
		return backend.Unavailable{Reason: err.Error()}
	}
	return err
}

// agreeToRetry is agree for a failure that need not spoil later work. If it has,
// the driver will say so again.
func (d *device) agreeToRetry() error {
	err := d.agree()
	d.err = nil
	return err
}

// upload copies bytes to new GPU memory, which lasts as long as the program.
func (p *program) upload(bytes []byte) driver.Pointer {
	memory := p.uploaded(bytes)
	p.memory = append(p.memory, memory)
	return memory
}

func (p *program) streamStep(source plan.Step) func(driver.Stream) {
	var ops []driver.MemOp
	switch step := source.(type) {
	case plan.Library:
		return func(stream driver.Stream) { p.callLibrary(step, stream) }
	case plan.Move:
		return func(stream driver.Stream) {
			if len(step.Dst) > 0 && step.Bytes > 0 {
				p.do(p.api.MemcpyAsync(p.at(step.Dst[0]), p.at(step.Src[0]), step.Bytes, stream), "queuing a copy")
			}
		}
	case plan.Signal:
		if !step.Latches() {
			return p.risingSignal(step)
		}
		for _, to := range step.To {
			ops = append(ops, driver.MemOp{Operation: memOp(driver.WriteValue64, step.Form), Address: p.flag(step.Flag, to, p.member), Value: 1})
		}
	case plan.Wait:
		p.streamWaits = true
		if !step.Latches() {
			return p.risingWait(step)
		}
		flush := uint32(driver.WaitFlush * p.gpu.attribute(p.api, driver.FlushRemoteWrites))
		for _, from := range step.From {
			word := p.flag(step.Flag, p.member, from)
			ops = append(ops,
				driver.MemOp{Operation: memOp(driver.WaitValue64, step.Form), Address: word, Value: 1, Flags: flush},
				driver.MemOp{Operation: memOp(driver.WriteValue64, step.Form), Address: word})
		}
	}
	return func(stream driver.Stream) {
		p.do(p.api.StreamBatchMemOp(stream, uint32(len(ops)), ops, 0), "queuing a stream signal")
	}
}

func memOp(wide uint32, form plan.FlagForm) uint32 {
	if form&plan.Narrow == 0 {
		return wide
	}
	return map[uint32]uint32{driver.WaitValue64: driver.WaitValue32, driver.WriteValue64: driver.WriteValue32}[wide]
}

func (p *program) Prepare(calls int) error {
	if p.clock != backend.ClockGraph || p.graphs[calls] != 0 {
		return nil
	}
	return p.capture(calls)
}

func (p *program) capture(calls int) error {
	if err := p.agreeOnRoomForLibrary(); err != nil {
		return err
	}
	var graph driver.Graph
	var ready driver.GraphExec
	if p.do(p.api.StreamBeginCapture(p.stream, driver.CaptureRelaxed), "starting a graph") {
		for i := 0; i < calls && p.err == nil; i++ {
			queueAll(p.actions)
			p.opts.Pulse.Beat()
		}
		p.do(p.api.StreamEndCapture(p.stream, &graph), "capturing a graph")
	}
	if p.err == nil && p.clock == backend.ClockGraph && p.do(p.api.GraphInstantiate(&ready, graph, 0), "building a graph") {
		p.graphs[calls] = ready
		p.do(p.api.GraphUpload(ready, p.stream), "uploading a graph")
	}
	if graph != 0 {
		p.do(p.api.GraphDestroy(graph), "destroying a graph")
	}
	return p.agreeToRetry()
}

func (p *program) dropGraphs() {
	for _, graph := range p.graphs {
		p.do(p.api.GraphExecDestroy(graph), "destroying a graph")
	}
	clear(p.graphs)
}

func (p *program) Close() error {
	delete(p.programs, p)
	p.dropGraphs()
	for _, a := range p.actions {
		p.gpu.signals.forget(a.sets)
	}
	for _, memory := range p.memory {
		p.free(memory)
	}
	p.unpin(p.staging)
	for _, matmul := range p.matmuls {
		matmul.Close()
	}
	for _, event := range p.events {
		p.do(p.api.EventDestroy(event), "destroying an event")
	}
	return p.err
}
