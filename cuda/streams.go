package cuda

import (
	"errors"

	"tsbench/cuda/internal/driver"
	"tsbench/internal/backend"
	"tsbench/internal/plan"
)

// action queues one thing on a stream. If after is set, it waits for that event, and
// so must be queued once an action that records it has been.
type action struct {
	stream         driver.Stream
	queue          func(driver.Stream)
	after, records driver.Event
	traced         *backend.Mark // says what it is, for a copy or a GEMM
	polls          bool          // it is tsbench's GEMM, whose tiles may wait for flags
	streamFlags
}

// loadStreams runs a plan's first stream on the rank's main CUDA stream. The others run on side streams,
// which fork from the main one and join it again.
func (p *program) loadStreams() {
	source, ordered := p.plan.Lanes[p.member], p.writersGoFirst()
	local := map[plan.Flag]driver.Event{}
	var forks, joins []action
	var queues [][]action
	var fused plan.Stream
	for s, planned := range source {
		if planned.Lodging != plan.OwnLaunches {
			fused = planned
			continue
		}
		stream := p.stream
		if len(queues) > 0 {
			stream = p.sides[len(queues)-1]
			forked, joined := p.newEvent(), p.newEvent()
			forks = append(forks, p.record(p.stream, forked), p.follow(stream, forked))
			joins = append(joins, p.record(stream, joined), p.follow(p.stream, joined))
		}
		var actions []action
		segments := planned.Segments()
		for i, segment := range segments {
			a := action{stream: stream}
			switch step := segment.Steps[0].(type) {
			case plan.Gemm:
				a.queue, fused = p.loadGemm(step, planned.Slices, fused), plan.Stream{}
				a.traced, a.polls = &backend.Mark{Kind: backend.TileComputes}, step.Engine != plan.CuBLAS
			case plan.Move:
				if step.Engine == plan.CE {
					a.traced = &backend.Mark{Kind: backend.CopyStep, Stream: s, Index: i}
				}
			case plan.Signal:
				if plan.Local(p.member, step.Latches(), step.To) {
					a = p.record(stream, p.eventFor(local, step.Flag))
				}
			case plan.Wait:
				if plan.Local(p.member, step.Latches(), step.From) {
					a = p.follow(stream, p.eventFor(local, step.Flag))
				}
			}
			switch {
			case a.queue != nil:
			case segment.Kernel:
				a.queue = p.loadKernel(segment, len(segments) == 1 && len(source) == 1)
			default:
				if a.queue = p.streamStep(segment.Steps[0]); ordered {
					a.streamFlags = p.loadFlags(segment.Steps[0])
				}
			}
			actions = append(actions, a)
		}
		queues = append(queues, actions)
	}
	p.actions = append(append(forks, p.interleave(queues)...), joins...)
}

func (p *program) interleave(queues [][]action) (order []action) {
	recorded := map[driver.Event]bool{0: true}
	for left := true; left; {
		before := len(order)
		left = false
		for i := range queues {
			for ; len(queues[i]) > 0 && recorded[queues[i][0].after]; queues[i] = queues[i][1:] {
				order, recorded[queues[i][0].records] = append(order, queues[i][0]), true
			}
			left = left || len(queues[i]) > 0
		}
		if left && len(order) == before {
			left = p.keep(errors.New("a rank's streams wait for each other"))
		}
	}
	return order
}

func (p *program) newEvent() (event driver.Event) {
	if p.do(p.api.EventCreate(&event, driver.NoTiming), "making an event") {
		p.events = append(p.events, event)
	}
	return event
}

func (p *program) eventFor(events map[plan.Flag]driver.Event, flag plan.Flag) driver.Event {
	if events[flag] == 0 {
		events[flag] = p.newEvent()
	}
	return events[flag]
}

func (p *program) record(stream driver.Stream, event driver.Event) action {
	return action{stream: stream, records: event,
		queue: func(s driver.Stream) { p.do(p.api.EventRecord(event, s), "ordering streams") }}
}

func (p *program) follow(stream driver.Stream, event driver.Event) action {
	return action{stream: stream, after: event,
		queue: func(s driver.Stream) { p.do(p.api.StreamWaitEvent(s, event, 0), "ordering streams") }}
}

func queueAll(actions []action) {
	for _, a := range actions {
		a.queue(a.stream)
	}
}
