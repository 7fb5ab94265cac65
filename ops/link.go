package ops

import (
	"slices"

	"tsbench/internal/plan"
)

// The flags of a link's plans, after flagReady, flagArrived and flagDone.
const (
	flagSent    = firstShardFlag + iota // counts a sender's rounds
	flagMade                            // counts a GEMM's row blocks that are to be sent
	flagRelayed                         // the same in one word, for a stream to wait on
	firstEventFlag
)

// link builds a plan whose data crosses a link in chunks. Without peer access, a sender writes a
// chunk once to its outbox in pinned host memory, and each receiver reads it once. With peer access,
// the sender writes it to each receiver.
//
// Chunks go out in numbered rounds. What a receiver does with them is posted, and joins its
// steps a few rounds later, so that it rarely waits. A step depends only on steps that were added
// before it, so the plan cannot deadlock.
type link struct {
	builder
	engine  plan.Engine
	ctas    int // that copy, unless the copy engine does
	ends    []*linkEnd
	round   int // the one that is being sent, from 1
	flags   plan.Flag
	readers links // from each sender, to whom it sends
	note    string

	coarseness int // as in hostForm
}

// linkEnd is one member's steps. The copy engine has a stream for each kind, and a kernel one for all
// or a second for its sends.
type linkEnd struct {
	compute, sends, receives *[]plan.Step

	posted [][]plan.Step // not yet among receives
	told   []plan.Member // the receivers of this round
	used   [2]int64      // bytes of the stage and of the outbox
}

// message is a chunk on its way.
type message struct {
	plan.Ref // in the outbox, if it has one
	from     plan.Member
	round    int
	bytes    int64
	slot     int
}

func (b builder) viaHost() bool { return b.NoPeers && b.Members > 1 }

func (b builder) newLink(engine plan.Engine, twoStreams bool) *link {
	l := &link{builder: b, engine: engine, ctas: 1, round: 1, flags: firstEventFlag, readers: newLinks(b.Members)}
	for range b.Members {
		all := new([]plan.Step)
		end := &linkEnd{compute: all, sends: all, receives: all}
		if engine == plan.CE {
			end.sends, end.receives = new([]plan.Step), new([]plan.Step)
		} else if twoStreams {
			end.sends = new([]plan.Step)
		}
		l.ends = append(l.ends, end)
	}
	return l
}

func appendTo(stream *[]plan.Step, steps ...plan.Step) {
	*stream = append(*stream, pruned(steps...)...)
}

// The scratch buffers of a link, counted from the builder's first.
const linkStage, linkOutbox = 0, 1

func (l *link) allocate(buffer int, m plan.Member, bytes int64) plan.Ref {
	used := &l.ends[m].used[buffer]
	ref := plan.Ref{Buffer: l.scratch() + plan.BufferID(buffer), Member: m, Offset: *used, Sender: m}
	*used += plan.RoundUp(bytes, lineBytes)
	return ref
}

func (l *link) signal(flag plan.Flag, to []plan.Member, value int) plan.Signal {
	if l.engine == plan.CE {
		return plan.Signal{Flag: flag, To: to, Value: nth(value), Stream: true, Form: plan.Rising}
	}
	return plan.Signal{Flag: flag, To: to, Value: nth(value), Relaxed: flag == flagReady || flag == flagDone}
}

// wait rests between polls of host memory, since each is a read across the link.
func (l *link) wait(flag plan.Flag, from []plan.Member, value int) plan.Wait {
	if l.engine == plan.CE {
		return plan.Wait{Flag: flag, From: from, Value: nth(value), Stream: true, Form: plan.Rising}
	}
	return plan.Wait{Flag: flag, From: from, Value: nth(value), Sleep: l.NoPeers}
}

// event orders two of a member's streams.
func (l *link) event(m plan.Member) (plan.Signal, plan.Wait) {
	l.flags++
	return shardFinished(m, int(l.flags-1-firstShardFlag))
}

// dependency is event for two kernels too, whose CTAs pair up by their index.
func (l *link) dependency(m plan.Member) (plan.Signal, plan.Wait) {
	signal, wait := l.event(m)
	signal.Stream, wait.Stream = l.engine == plan.CE, l.engine == plan.CE
	return signal, wait
}

// order makes what is added next to one of m's streams follow all that another has so far.
func (l *link) order(m plan.Member, first, then *[]plan.Step) {
	if first != then {
		record, follow := l.dependency(m)
		appendTo(first, record)
		appendTo(then, follow)
	}
}

// carry is a move by the link's engine. In a kernel, moves with the same bytes and slot give each
// offset to the same CTA, so that a CTA depends only on the CTAs with its index. Short moves
// in different slots run side by side.
func (l *link) carry(src, dst []plan.Ref, bytes int64, slot int) plan.Move {
	move := plan.Move{Engine: l.engine, Src: src, Dst: dst, Bytes: bytes}
	if l.engine == plan.CE {
		return move
	}
	move.Tile = max(l.minTile(), plan.RoundUp(plan.Pieces(bytes, int64(l.ctas)), tileUnit))
	move.First = int(int64(slot) * plan.Pieces(bytes, move.Tile) % int64(l.ctas))
	spread := bytes
	for ref := range move.Refs() {
		spread |= ref.Offset
	}
	if l.engine == plan.TMA && spread%plan.TMAAlignment != 0 {
		move.Engine, l.note = plan.SM, "parts that are not aligned to 16 bytes used loads and stores, not TMA"
	}
	return move
}

func (l *link) minTile() int64 {
	if l.engine == plan.Packets {
		return packetGrain().minBytes
	}
	return loadStoreGrain().minBytes
}

// send adds a chunk to the round. A kernel that writes to the outbox also makes the sender's own copy.
func (l *link) send(src plan.Ref, dst []plan.Ref, bytes int64, slot int) message {
	from, end := src.Member, l.ends[src.Member]
	sent := message{from: from, round: l.round, bytes: bytes, slot: slot}
	var own []plan.Ref
	for _, to := range dst {
		if to.Member == from {
			own = append(own, to)
			continue
		}
		if l.readers.add(from, to.Member); !slices.Contains(end.told, to.Member) {
			end.told = append(end.told, to.Member)
		}
		if !l.NoPeers {
			appendTo(end.sends, l.carry(one(src), one(to), bytes, slot))
		}
	}
	if l.NoPeers {
		sent.Ref = l.allocate(linkOutbox, from, bytes)
		appendTo(end.sends, l.carry(one(src), append(one(sent.Ref), own...), bytes, slot))
	}
	return sent
}

// endRound tells the receivers of each sender's chunks. Packets carry their own flags.
func (l *link) endRound() {
	for _, end := range l.ends {
		if l.engine != plan.Packets {
			appendTo(end.sends, l.signal(flagSent, end.told, l.round))
		}
		end.told = nil
	}
	l.round++
}

// await holds a receiver until the chunks that some members sent in a round are there.
func (l *link) await(from []plan.Member, round int) []plan.Step {
	if l.engine == plan.Packets {
		return nil
	}
	return pruned(l.wait(flagSent, from, round))
}

// fetch brings a chunk to its place, unless its sender has put it there.
func (l *link) fetch(sent message, dst plan.Ref) []plan.Step {
	if !l.NoPeers {
		return nil
	}
	return one[plan.Step](l.carry(one(sent.Ref), one(dst), sent.bytes, sent.slot))
}

// post queues steps for m's receives.
func (l *link) post(m plan.Member, steps ...plan.Step) {
	end := l.ends[m]
	end.posted = append(end.posted, steps)
}

// drain adds all but the latest posts to m's receives, and reports whether there were any.
func (l *link) drain(m plan.Member, keep int) bool {
	end := l.ends[m]
	count := max(0, len(end.posted)-keep)
	appendTo(end.receives, slices.Concat(end.posted[:count]...)...)
	end.posted = end.posted[count:]
	return count > 0
}

// pace comes before a round's sends. It holds them until all but the latest posts are done, since
// sends that ran further ahead would take the link from data that is needed sooner.
func (l *link) pace() {
	postsAhead := 2
	if l.SharedGPU && l.ends[0].sends != l.ends[0].receives { // other members keep the link busy while one waits
		postsAhead = 1
	}
	for m := range members(l.Members) {
		if l.drain(m, postsAhead) {
			l.order(m, l.ends[m].receives, l.ends[m].sends)
		}
	}
}

// finish completes a member's steps with the handshake that keeps a call's chunks from replacing
// those of the call before while they are still in use.
func (l *link) finish(m plan.Member) {
	end, senders, readers := l.ends[m], l.readers.to(m), l.readers.from(m)
	l.drain(m, 0)
	ready, awaitReady := l.signal(flagReady, senders, 1), l.wait(flagReady, readers, 1)
	switch {
	case !l.NoPeers:
		*end.sends = append(pruned(ready, awaitReady), *end.sends...)
	case l.engine == plan.Packets: // calls alternate between two outboxes, so it is enough that the readers have begun this one
		*end.sends = slices.Concat(pruned(ready), *end.sends, pruned(awaitReady))
	default:
		appendTo(end.receives, l.signal(flagDone, senders, 1), l.wait(flagDone, readers, 1))
	}
}

// copyStreams returns those of a member's streams that only copy, and that have steps.
func (l *link) copyStreams(m plan.Member) (streams []plan.Stream) {
	for _, steps := range []*[]plan.Step{l.ends[m].sends, l.ends[m].receives} {
		if steps != l.ends[m].compute && len(*steps) > 0 {
			streams = append(streams, plan.Stream{Slices: l.ctas, Steps: *steps})
		}
	}
	return streams
}

// complete gives a program the link's buffers and flags.
func (l *link) complete(p *plan.Program) *plan.Program {
	scratch := []plan.Buffer{{Name: "the stage", Kind: plan.Scratch}, {Name: "the outbox", Kind: plan.Host}}
	for _, end := range l.ends {
		for i, used := range end.used {
			scratch[i].Bytes = max(scratch[i].Bytes, used)
		}
	}
	switch {
	case !l.NoPeers:
		scratch = scratch[:linkOutbox]
	case l.engine == plan.Packets:
		scratch[linkOutbox].Kind, p.Staged = plan.Mailbox, true
	}
	p.Buffers, p.Flags = append(l.op.Buffers(l.Case), scratch...), int(l.flags)
	return p
}
