package cuda

import (
	"slices"
	"sync"
	"time"

	"tsbench/cuda/internal/driver"
	"tsbench/internal/backend"
	"tsbench/internal/plan"
)

// The driver cannot see that one stream waits for another's flag, and it may give both the same hardware
// queue. A wait that got there first would then hold up its own signal for ever. So ranks that share a
// GPU in one process tell each other which rising flags they have queued, and queue each wait after its signal.
//
// Such ranks also share the copy engines. A flag that follows a copy is written only when its stream next has
// the engine, after a copy of every other rank. An event ends with its copy. So where a whole group shares the
// GPU, a signal is an event and a wait follows it.

// queuedSignals holds what a GPU's streams have been told to write to each word in their latest call. A word
// that it lacks is written from another GPU or by another process.
type queuedSignals struct {
	mu      sync.Mutex
	values  map[queuedWord][]queuedSignal
	changed chan struct{} // nil while nobody waits
}

type queuedSignal struct {
	value uint64
	event driver.Event // stands in for the write, unless it is 0
}

// queuedWord names a word of a loaded program's flags.
type queuedWord struct {
	flags         int64 // their offset in the heap
	flag          plan.Flag
	owner, writer plan.Rank
}

// streamFlags is the words that an action sets or awaits, and their value within a call.
type streamFlags struct {
	sets, awaits []queuedWord
	value        plan.Counter
	event        driver.Event // of a signal that writes no word
}

// set forgets the signals of earlier calls. Their waits have all been queued, since a call ends with a handshake.
func (q *queuedSignals) set(words []queuedWord, signal queuedSignal) {
	if len(words) == 0 {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.values == nil {
		q.values = map[queuedWord][]queuedSignal{}
	}
	for _, word := range words {
		earlier := func(s queuedSignal) bool { return callOf(s.value) < callOf(signal.value) }
		q.values[word] = append(slices.DeleteFunc(q.values[word], earlier), signal)
	}
	if q.changed != nil {
		close(q.changed)
		q.changed = nil
	}
}

func (q *queuedSignals) forget(words []queuedWord) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, word := range words {
		delete(q.values, word)
	}
}

// await queues a wait once every word has its value. Until then, it returns a channel that the next signal closes.
// follow runs under the lock, since a program that closes destroys its events.
func (q *queuedSignals) await(words []queuedWord, value uint64, follow func(driver.Event)) (followed bool, missing <-chan struct{}) {
	if len(words) == 0 {
		return false, nil
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	var events []driver.Event
	for _, word := range words {
		queued, known := q.values[word]
		first := slices.IndexFunc(queued, func(s queuedSignal) bool { return s.value >= value })
		switch {
		case known && first < 0:
			if q.changed == nil {
				q.changed = make(chan struct{})
			}
			return false, q.changed
		case known && queued[first].event != 0:
			events = append(events, queued[first].event)
		}
	}
	for _, event := range events {
		follow(event)
	}
	return len(events) == len(words), nil
}

// writersGoFirst reports whether the program's calls are ordered so. The host's clock would time the ordering.
func (p *program) writersGoFirst() bool {
	return p.backend.threadsShare && p.clock != backend.ClockHost
}

// signalsByEvents reports whether the ranks of an ordered program's group all share its GPU and its process.
func (p *program) signalsByEvents() bool {
	for m := range plan.Member(p.plan.Members()) {
		if rank := p.group.Rank(m); !p.backend.holds(rank) || p.backend.rankGPUs[rank] != p.gpu {
			return false
		}
	}
	return p.plan.ViaHost()
}

// loadFlags returns what orders a stream's step among those of the GPU's other ranks.
func (p *program) loadFlags(source plan.Step) (f streamFlags) {
	word := func(flag plan.Flag, owner, writer plan.Member) queuedWord {
		return queuedWord{p.layout.Flags.Offset, flag, p.group.Rank(owner), p.group.Rank(writer)}
	}
	if signal, ok := source.(plan.Signal); ok && !signal.Latches() {
		for _, to := range signal.To {
			f.sets, f.value = append(f.sets, word(signal.Flag, to, p.member)), signal.Value
		}
		// A rank signals itself only to reach its GEMM, which polls the word.
		if p.signalsByEvents() && !slices.Contains(signal.To, p.member) {
			f.event = p.newEvent()
		}
	}
	if wait, ok := source.(plan.Wait); ok && !wait.Latches() {
		for _, from := range wait.From {
			f.awaits, f.value = append(f.awaits, word(wait.Flag, p.member, from)), wait.Value
		}
	}
	p.gpu.signals.set(f.sets, queuedSignal{})
	return f
}

// queueCall queues one call with plain launches. If a peer never queues its signals, the rest is queued
// anyway once the run has timed out, so that await can say who is stuck.
func (p *program) queueCall() {
	const lookInterval = 10 * time.Millisecond
	left, changed := p.queueReady(p.actions)
	for ; len(left) > 0 && p.err == nil && p.ctx.Err() == nil && !p.opts.Pulse.Expired(); left, changed = p.queueReady(left) {
		select {
		case <-changed:
		case <-time.After(lookInterval):
		}
	}
	queueAll(left)
}

// queueReady leaves the waits whose signals are missing, and whatever follows them on a stream or through
// an event. A GEMM that polls flags is left too, since it must not overtake the streams that feed it.
// changed is closed by any signal that was queued after the first of them was left.
func (p *program) queueReady(actions []action) (left []action, changed <-chan struct{}) {
	var held []driver.Stream
	var unrecorded []driver.Event
	for _, a := range actions {
		if !slices.Contains(held, a.stream) {
			var missing <-chan struct{}
			if !slices.Contains(unrecorded, a.after) && (!a.polls || len(left) == 0) {
				if missing = p.queueInOrder(a); missing == nil {
					continue
				}
			}
			if held = append(held, a.stream); changed == nil {
				changed = missing
			}
		}
		if left = append(left, a); a.records != 0 {
			unrecorded = append(unrecorded, a.records)
		}
	}
	return left, changed
}

// queueInOrder queues an action, unless it is a wait whose signal is missing.
func (p *program) queueInOrder(a action) (missing <-chan struct{}) {
	value := p.rising(a.value)
	followed, missing := p.gpu.signals.await(a.awaits, value, func(event driver.Event) { p.follow(a.stream, event).queue(a.stream) })
	switch {
	case missing != nil || followed:
		return missing
	case a.event != 0:
		p.record(a.stream, a.event).queue(a.stream)
	default:
		a.queue(a.stream)
	}
	p.gpu.signals.set(a.sets, queuedSignal{value, a.event})
	return nil
}
