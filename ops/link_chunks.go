package ops

import (
	"math"

	"tsbench/internal/plan"
)

// copyCostBytes could have crossed the link while a copy idles the engine, which it does for about 10 us. The first and
// last copies overlap nothing. The sum of both costs is smallest at about the square root of a message's bytes over these.
func (l *link) copyCostBytes() int64 { return int64(math.Ldexp(512<<10, 2*l.coarseness)) }

// chunkBytes cuts a member's messages, of which it has so many of this size, into rounds.
func (l *link) chunkBytes(bytes int64, messages int) int64 {
	const (
		bytesPerCTA = 64 << 10 // between two fences
		// The driver's queue bounds a call's copies, and shared memory bounds a kernel's steps.
		maxCopies, maxMoves = 32, 128
	)
	rounds, limit := plan.Pieces(bytes, int64(l.ctas)*bytesPerCTA), int64(max(2, maxMoves/messages))
	if l.engine == plan.CE {
		rounds, limit = int64(math.Round(math.Sqrt(float64(bytes)/float64(messages)/float64(l.copyCostBytes())))), int64(max(2, maxCopies/messages))
	}
	if l.tuned() {
		rounds, limit = plan.Pieces(bytes, l.tuning.SlotBytes), 2*limit
	}
	return plan.RoundUp(plan.Pieces(max(bytes, 1), min(max(rounds, 1), limit)), tileUnit)
}

func (l *link) tuned() bool { return l.tuning.SlotBytes > 0 && l.tuning.SlotBytes != DefaultSlotBytes }

// rounds cuts a collective's messages into chunks. Where each has several readers, reading takes that
// many times longer than writing, so the copy engine's chunks can grow and few copies suffice.
func (l *link) rounds(bytes int64, readers int) (chunks []plan.Extent) {
	const maxGrowth, maxRounds = 3, 5
	size, growth := l.chunkBytes(bytes, max(1, l.Members-1)), int64(1)
	if l.engine == plan.CE && readers > 1 && !l.tuned() {
		growth = int64(min(readers, maxGrowth))
		parts := int64(1)
		for i := 1; i < maxRounds && bytes/(parts*growth+1) >= l.copyCostBytes(); i++ {
			parts = parts*growth + 1
		}
		size = plan.RoundUp(plan.Pieces(bytes, parts), tileUnit)
	}
	for at := int64(0); at < bytes; at, size = at+size, size*growth {
		chunks = append(chunks, plan.Extent{Offset: at, Bytes: size})
	}
	return chunks
}
