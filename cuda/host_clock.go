package cuda

import (
	"slices"
	"time"

	"tsbench/cuda/internal/driver"
	"tsbench/internal/affinity"
	"tsbench/internal/backend"
	"tsbench/internal/plan"
)

// timeOnHost takes a sample of backend.ClockHost. Launching is part of the time.
func (p *program) timeOnHost(calls int) time.Duration {
	loop := p.backend.loop
	if loop.Iterations == 0 {
		return p.timeLoop(backend.Loop{Iterations: calls, Aggregate: 1}, func() {})
	}
	p.warmThread()
	rotate, restore := p.rotation()
	defer restore()
	return time.Duration(float64(p.timeLoop(loop, rotate)) * float64(calls) / float64(loop.Calls()))
}

// warmThread puts the thread in the state of nccl-tests' own, which poll from one loop to the next and make
// one call just before each. This one has slept since its last call, perhaps on another CPU.
func (p *program) warmThread() {
	const awake = 5 * time.Millisecond
	for start := time.Now(); time.Since(start) < awake; {
		affinity.Yield()
	}
	p.queueIteration(1, func() {})
	p.spin()
}

// timeLoop calls next before each call.
func (p *program) timeLoop(loop backend.Loop, next func()) (elapsed time.Duration) {
	var graph driver.GraphExec
	if loop.GraphLaunches > 0 {
		graph = p.captureLoop(loop, next)
	}
	if p.opts.Cold {
		p.zero(p.evictor, p.evictorBytes())
	}
	p.barrier()
	start := time.Now()
	for i := 0; i < loop.GraphLaunches && p.err == nil; i++ {
		p.do(p.api.GraphLaunch(graph, p.stream), "launching a graph")
		p.opts.Pulse.Beat()
	}
	for i := 0; i < loop.Iterations && loop.GraphLaunches == 0 && p.err == nil; i++ {
		p.limitBacklog()
		p.queueIteration(loop.Aggregate, next)
		if loop.Blocking == backend.UntimedBarrier || loop.Blocking != backend.NoBlocking && loop.Aggregate == 1 {
			p.spin()
		}
		switch loop.Blocking {
		case backend.WaitAndBarrier:
			p.barrier()
		case backend.UntimedBarrier:
			elapsed += time.Since(start)
			p.barrier()
			start = time.Now()
		}
	}
	if loop.Blocking != backend.UntimedBarrier {
		p.spin()
		elapsed = time.Since(start)
	}
	if graph != 0 && p.err == nil {
		p.do(p.api.GraphExecDestroy(graph), "destroying a graph")
	}
	return elapsed
}

// queueIteration gives NCCL several calls as one group. Any other plan's calls just follow each other.
func (p *program) queueIteration(calls int, next func()) {
	if calls > 1 && p.onlyLibrary() {
		api := p.libraryKey.api
		p.keep(api.Check(api.GroupStart(), "calling NCCL"))
		defer func() { p.keep(api.Check(api.GroupEnd(), "calling NCCL")) }()
	}
	for range calls {
		next()
		p.queueBatch(1)
	}
	p.opts.Pulse.Beat()
}

// standsInForNCCLTests reports whether NCCL alone is timed by nccl-tests' loop, and so gets its buffers
// from ncclMemAlloc as it does there. Every member has the same answer.
func (p *program) standsInForNCCLTests() bool {
	if p.backend.loop.Iterations == 0 || p.layout.Buffers == nil { // a program that is only preloaded has no buffers
		return false
	}
	for _, counted := range p.plan.Steps() {
		switch counted.Step.(type) {
		case plan.Library, plan.Delay: // an idle or a slowed rank has a delay
		default:
			return false
		}
	}
	return true
}

func (p *program) onlyLibrary() bool {
	if !p.library {
		return false
	}
	for _, stream := range p.plan.Lanes[p.member] {
		for _, step := range stream.Steps {
			if _, isCall := step.(plan.Library); !isCall {
				return false
			}
		}
	}
	return true
}

// rotation moves each of NCCL's calls on to the next stretch of the heap, as nccl-tests does
// within its buffers. Small sizes of a long sweep then do not stay in the cache.
func (p *program) rotation() (next, restore func()) {
	const alignment = 1024
	if !p.onlyLibrary() {
		return func() {}, func() {}
	}
	home, moved := p.layout.Buffers, slices.Clone(p.layout.Buffers)
	stride := (p.layout.Private.End() + alignment - 1) / alignment * alignment
	room := p.heapBytes
	if p.base != p.heap {
		room = min(room, p.libraryHeap.bytes)
	}
	places, call := max(1, room/stride), int64(0)
	p.layout.Buffers = moved
	return func() {
		for i := range moved {
			moved[i].Offset = home[i].Offset + call%places*stride
		}
		call++
	}, func() { p.layout.Buffers = home }
}

func (p *program) captureLoop(loop backend.Loop, next func()) (ready driver.GraphExec) {
	if !p.keep(p.agreeOnRoomForLibrary()) {
		return 0
	}
	var graph driver.Graph
	if p.do(p.api.StreamBeginCapture(p.stream, driver.CaptureRelaxed), "starting a graph") {
		for i := 0; i < loop.Iterations && p.err == nil; i++ {
			p.queueIteration(loop.Aggregate, next)
		}
		p.do(p.api.StreamEndCapture(p.stream, &graph), "capturing a graph")
	}
	if p.err == nil {
		p.do(p.api.GraphInstantiate(&ready, graph, 0), "building a graph")
	}
	if graph != 0 {
		p.do(p.api.GraphDestroy(graph), "destroying a graph")
	}
	p.keep(p.agree()) // building may wait for the GPU, so nothing may spin on it meanwhile
	return ready
}

// barrier returns on all ranks within microseconds, which an exchange between hosts would not.
func (p *program) barrier() {
	p.queueGate()
	p.mapped.status.gate.Store(p.gate.ticket)
	p.gated = true
	p.spin()
	p.gated = false
	p.mapped.status.ungated.Store(0)
}

// spin is await without sleeping, which would add tens of microseconds to the time.
func (p *program) spin() {
	const patience = 1024 // polls between looks at everything else
	for polls := 1; p.err == nil; polls++ {
		result := p.api.StreamQuery(p.stream)
		switch {
		case result == driver.Success && p.mapped.status.expired.Load() == 0:
			p.backlog = 0
			return
		case result != driver.NotReady, polls%patience == 0 && (p.opts.Pulse.Expired() || p.ctx.Err() != nil):
			p.keep(p.await()) // which says what went wrong
			return
		case polls%patience == 0:
			p.keep(p.libraryFailure())
		}
		affinity.Yield()
	}
}
