package cuda

import (
	"maps"
	"sync"
	"unsafe"

	"tsbench/cuda/internal/driver"
)

// vectorClock counts the copies of each stream that have ended before some point.
type vectorClock map[driver.Stream]int

type queuedCopy struct {
	dst, src driver.Pointer
	bytes    int64
	stream   driver.Stream
	before   vectorClock // includes itself
}

// copyRaces finds the copies of the latest staged program that no chain of events puts in order.
type copyRaces struct {
	mu      sync.Mutex
	streams map[driver.Stream]vectorClock
	events  map[driver.Event]vectorClock
	copies  []queuedCopy
}

func (r *copyRaces) clock(s driver.Stream) vectorClock {
	if r.streams[s] == nil {
		r.streams[s] = vectorClock{}
	}
	return r.streams[s]
}

// watch ignores what is queued while plain() is false.
func (r *copyRaces) watch(api *driver.API, plain func() bool) {
	r.streams, r.events = map[driver.Stream]vectorClock{}, map[driver.Event]vectorClock{}
	pin, record, follow, move := api.MemHostAlloc, api.EventRecord, api.StreamWaitEvent, api.MemcpyAsync
	note := func(do func()) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if plain() {
			do()
		}
	}
	api.MemHostAlloc = func(p *unsafe.Pointer, bytes int64, flags uint32) driver.Result {
		note(func() { r.copies = nil })
		return pin(p, bytes, flags)
	}
	api.EventRecord = func(e driver.Event, s driver.Stream) driver.Result {
		note(func() { r.events[e] = maps.Clone(r.clock(s)) })
		return record(e, s)
	}
	api.StreamWaitEvent = func(s driver.Stream, e driver.Event, flags uint32) driver.Result {
		note(func() {
			for other, count := range r.events[e] {
				r.clock(s)[other] = max(r.clock(s)[other], count)
			}
		})
		return follow(s, e, flags)
	}
	api.MemcpyAsync = func(dst, src driver.Pointer, bytes int64, s driver.Stream) driver.Result {
		note(func() {
			r.clock(s)[s]++
			r.copies = append(r.copies, queuedCopy{dst, src, bytes, s, maps.Clone(r.clock(s))})
		})
		return move(dst, src, bytes, s)
	}
}

// count returns the pairs of copies on two streams where one writes what the other reads.
func (r *copyRaces) count() (ordered, racing int) {
	for i, second := range r.copies {
		for _, first := range r.copies[:i] {
			overlap := func(a, b driver.Pointer) bool { return a < b.Plus(second.bytes) && b < a.Plus(first.bytes) }
			switch {
			case first.stream == second.stream || !overlap(first.dst, second.src) && !overlap(first.src, second.dst):
			case second.before[first.stream] >= first.before[first.stream]:
				ordered++
			default:
				racing++
			}
		}
	}
	return ordered, racing
}
