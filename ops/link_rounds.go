package ops

import (
	"errors"
	"math"
	"slices"

	"tsbench/internal/plan"
)

// hostCollective carries a collective's routes through host memory.
type hostCollective struct {
	*link
	paced      bool
	overwrites bool          // a member receives where it has yet to send from
	deferred   [][]chunkSums // by member: sums that are not among its receives
	offset     int64         // of the chunk that is being sent
}

// chunkSums is a member's sums of the chunks at an offset.
type chunkSums struct {
	offset int64
	steps  []plan.Step
}

func (b builder) routedViaHost(engine plan.Engine, form hostForm) (*plan.Program, error) {
	const maxPacketBytes = 256 << 20 // their outbox takes four times as much pinned memory
	if engine == plan.Packets && b.Bytes > maxPacketBytes {
		return nil, errors.New("through host memory, packets carry at most 256 MiB")
	}
	h := hostCollective{link: b.newLink(engine, form.twoStreams), paced: form.paced, overwrites: b.overwritesInput(b.routes()),
		deferred: make([][]chunkSums, b.Members)}
	h.coarseness = form.coarseness
	phases, room := b.phases(), int64(b.Slices)
	if form.twoStreams { // both kernels must be resident
		room /= 2
	}
	if engine != plan.CE {
		h.ctas = int(max(1, min(linkCTAs, room, plan.Pieces(longest(slices.Concat(phases...)), h.minTile())*int64(b.Members-1))))
	}
	for i, routes := range phases {
		h.phase(routes, i > 0)
	}
	p := &plan.Program{Type: b.Type, Op: b.Op, Schedule: form.name}
	for m := range members(b.Members) {
		h.addSums(m, math.MaxInt64)
		h.finish(m)
		p.Lanes = append(p.Lanes, h.streams(m))
	}
	p.Note = h.note
	return h.complete(p), nil
}

// streams starts and ends with the first, so that a step can be put before or after the whole collective.
func (h hostCollective) streams(m plan.Member) []plan.Stream {
	streams := append(one(plan.Stream{Slices: h.ctas, Steps: *h.ends[m].compute}), h.copyStreams(m)...)
	if h.engine == plan.CE {
		streams[0].Slices = h.Slices
	}
	for i := 1; i < len(streams); i++ {
		fork, forked := h.event(m)
		join, joined := h.event(m)
		streams[0].Steps = slices.Concat(one[plan.Step](fork), streams[0].Steps, one[plan.Step](joined))
		streams[i].Steps = slices.Concat(one[plan.Step](forked), streams[i].Steps, one[plan.Step](join))
	}
	return streams
}

// leg is a chunk that one member sends.
type leg struct {
	src   plan.Ref
	dst   []plan.Ref
	bytes int64
	slot  int
	term  *plan.Ref // set for a term of a sum, to where its receiver will find it
}

// phase sends a chunk of every route at a time. Where those are the sums of the phase before, the copy engine
// starts on them while the last of that phase's chunks are still arriving.
func (h hostCollective) phase(routes []route, sendsSums bool) {
	readers := len(remote(routes[0].dst, routes[0].src[0].Member))
	for _, chunk := range h.rounds(longest(routes), readers) {
		for m := range members(h.Members) {
			if sendsSums && (h.addSums(m, chunk.End()) || chunk.Offset == 0) {
				h.order(m, h.ends[m].compute, h.ends[m].sends)
			}
		}
		h.offset = chunk.Offset
		var legs []leg
		sums := make([][]plan.Step, h.Members)
		for _, r := range routes {
			if chunk.Offset < r.bytes {
				legs = append(legs, h.legsOf(route{shifted(r.src, chunk.Offset), shifted(r.dst, chunk.Offset), min(chunk.Bytes, r.bytes-chunk.Offset)}, sums)...)
			}
		}
		// The copy engine gives each distance round the ring a round of its own, so that receiving starts
		// sooner. In place, it must first have sent from everywhere that it receives.
		for distance := 1; h.engine == plan.CE && readers <= 1 && (!h.overwrites || h.op.Reduces) && distance < h.Members-1; distance++ {
			elsewhere := func(l leg) bool { return h.distance(l.src.Member, l.dst[0].Member) != distance }
			h.exchange(slices.DeleteFunc(slices.Clone(legs), elsewhere), make([][]plan.Step, h.Members))
			legs = slices.DeleteFunc(legs, func(l leg) bool { return !elsewhere(l) })
		}
		h.exchange(legs, sums)
	}
	for m := range members(h.Members) {
		h.drain(m, 0)
	}
}

// addSums moves m's deferred sums of the bytes before an end to its stream, and reports whether there were any.
func (h hostCollective) addSums(m plan.Member, end int64) bool {
	var sums []plan.Step
	for len(h.deferred[m]) > 0 && (h.deferred[m][0].offset < end || h.engine == plan.TMA) {
		sums, h.deferred[m] = append(sums, h.deferred[m][0].steps...), h.deferred[m][1:]
	}
	if len(sums) > 0 && h.engine == plan.TMA {
		sums = slices.Concat(one[plan.Step](plan.Relaunch{}), sums, one[plan.Step](plan.Relaunch{}))
	}
	appendTo(h.ends[m].compute, sums...)
	return len(sums) > 0
}

// legsOf returns what must be sent for one chunk of a route. It adds a reduction to its owner's sums, and
// makes any copy within a GPU that sending does not.
func (h hostCollective) legsOf(r route, sums [][]plan.Step) (legs []leg) {
	if owner := r.dst[0].Member; len(r.src) > 1 {
		terms := slices.Clone(r.src)
		for i, src := range r.src {
			if src.Member != owner {
				legs = append(legs, leg{src: src, dst: r.dst, bytes: r.bytes, term: &terms[i]})
			}
		}
		sum := h.local(terms, r.dst, r.bytes, 0)
		if sum.Divisor = h.divisor(); h.engine != plan.Packets {
			sum.Engine = plan.SM
		}
		sums[owner] = append(sums[owner], sum)
		return legs
	}
	from, slot := r.src[0].Member, int(r.src[0].Member)
	if len(r.dst) == 1 {
		slot += int(r.dst[0].Member)
	}
	if h.InPlace || h.op.Reduces { // then a chunk depends on another, and both must have the same CTAs
		slot = 0
	}
	away, own := remote(r.dst, from), slices.DeleteFunc(slices.Clone(r.dst), func(dst plan.Ref) bool { return dst.Member != from })
	if len(own) > 0 && (len(away) == 0 || h.engine == plan.CE) {
		appendTo(h.ends[from].compute, h.local(r.src, own, r.bytes, slot))
		r.dst = away
	}
	if len(away) == 0 {
		return nil
	}
	return one(leg{src: r.src[0], dst: r.dst, bytes: r.bytes, slot: slot})
}

// local is a move within a GPU.
func (h hostCollective) local(src, dst []plan.Ref, bytes int64, slot int) plan.Move {
	if h.engine == plan.CE {
		return plan.Move{Src: src, Dst: dst, Bytes: bytes, Tile: loadStoreGrain().tile(bytes, h.Slices)}
	}
	return h.carry(src, dst, bytes, slot)
}

// delivery is a chunk that a member receives. It has no fetch where a sum reads it from the outbox.
type delivery struct {
	from  plan.Member
	fetch []plan.Step
}

// exchange sends a round, and posts each member's part in receiving it.
func (h hostCollective) exchange(legs []leg, sums [][]plan.Step) {
	for m := range members(h.Members) {
		if !h.paced {
			h.drain(m, 1)
		}
	}
	h.pace()
	deliveries, round := make([][]delivery, h.Members), h.round
	for _, l := range legs {
		sent := h.send(l.src, l.dst, l.bytes, l.slot)
		for _, dst := range remote(l.dst, l.src.Member) {
			d := delivery{from: sent.from}
			switch {
			case l.term == nil:
				d.fetch = h.fetch(sent, dst)
			case h.engine == plan.CE || h.engine == plan.TMA:
				*l.term = h.allocate(linkStage, dst.Member, l.bytes)
				d.fetch = h.fetch(sent, *l.term)
			default:
				*l.term = sent.Ref
			}
			deliveries[dst.Member] = append(deliveries[dst.Member], d)
		}
	}
	h.endRound()
	for m := range members(h.Members) {
		if len(deliveries[m])+len(sums[m]) > 0 {
			h.receive(m, h.fetches(m, round, deliveries[m]), sums[m])
		}
	}
}

// fetches goes round the ring from the next member, so that no two read the same chunk at once.
func (h hostCollective) fetches(m plan.Member, round int, deliveries []delivery) (steps []plan.Step) {
	slices.SortStableFunc(deliveries, func(x, y delivery) int { return h.distance(m, x.from) - h.distance(m, y.from) })
	var from []plan.Member
	for _, d := range deliveries {
		from, steps = append(from, d.from), append(steps, d.fetch...)
	}
	return append(h.await(from, round), steps...)
}

// receive posts a member's fetches and sums. The copy engine's sums run on a third stream, and TMA's
// in a launch of their own once the phase's chunks have all arrived.
func (h hostCollective) receive(m plan.Member, steps, sums []plan.Step) {
	if end := h.ends[m]; h.overwrites && end.sends != end.receives && len(sums) == 0 {
		sent, follow := h.dependency(m)
		appendTo(end.sends, sent)
		steps = append(one[plan.Step](follow), steps...)
	}
	switch {
	case len(sums) == 0:
	case h.engine == plan.CE:
		fetched, follow := h.event(m)
		steps, h.deferred[m] = append(steps, fetched), append(h.deferred[m], chunkSums{h.offset, append(one[plan.Step](follow), sums...)})
	case h.engine == plan.TMA:
		h.deferred[m] = append(h.deferred[m], chunkSums{h.offset, sums})
	default:
		steps = append(steps, sums...)
	}
	h.post(m, steps...)
}
