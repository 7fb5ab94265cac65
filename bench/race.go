package bench

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/montanaflynn/stats"

	"tsbench/internal/backend"
	"tsbench/internal/plan"
	"tsbench/ops"
)

const (
	// raceWarmUps bounds a race: it makes about as many calls as so many warm-ups.
	raceWarmUps = 3
	// libraryRaceBatch is the longest batch in a race of NCCL's modes, which that bound does not cover.
	libraryRaceBatch = 64
	// hostSamples is the least for a plan through host memory, whose calls vary with the host's other work.
	// They take less time than pinning its outboxes did.
	hostSamples = 3
	// A candidate is dropped after a sample that takes slowFactor times the best one's
	// and slowSlack more, which covers a cold start.
	slowFactor, slowSlack = 1.25, 100 * time.Microsecond
	// A plan cannot win if its busiest member moves hopelessFactor times the bytes of
	// another plan's, and hopelessBytes more. Those take 35 us on an H100's NVLink,
	// longer than any plan spends on its handshakes.
	hopelessFactor, hopelessBytes = 1.75, 16 << 20
)

// fewerBlocks are tried for the winner on real links. A link is full long before the SMs
// are, and each further block has flags of its own to send.
func fewerBlocks() []int { return []int{64, 32, 24} }

// race times candidates one after another, and keeps the fastest so far.
type race struct {
	*trial
	e        *entry
	entrants int

	batch, samples int // for each candidate, after its first call; set by the first to run
	winner         candidate
	best           time.Duration // for a call
	refusals       []error
	unavailable    error // why the first candidate that this machine lacks cannot run
}

// racesBlocks reports whether auto also chooses the number of blocks.
func (r *rank) racesBlocks(c Case, e *entry) bool {
	return e.Name == ops.Auto && e.algorithm == nil && r.onLinks() && r.SMs == 0 && !c.Op.Multiplies()
}

// race sets e.chosen to the candidate that a short timing finds fastest. One that cannot
// be loaded is left out, with a note.
func (t *trial) race(e *entry) error {
	r := &race{trial: t, e: e, entrants: len(e.candidates)}
	blocks := slices.DeleteFunc(fewerBlocks(), func(n int) bool { return !t.racesBlocks(t.c, e) || n >= t.target.Slices })
	r.entrants += len(blocks)
	if r.entrants == 1 {
		return nil
	}
	for _, c := range e.candidates {
		if err := r.enter(c); err != nil {
			return err
		}
	}
	if r.winner.plan == nil {
		return append(r.refusals, r.unavailable)[0]
	}
	whole := r.winner
	for _, count := range blocks {
		if c, ok := r.withBlocks(whole, count); ok {
			if err := r.enter(c); err != nil {
				return err
			}
		}
	}
	e.chosen = r.winner
	if r.winner.plan != whole.plan {
		e.config = fmt.Sprintf("blocks=%d", r.winner.plan.Slices())
	}
	e.lost = append(e.lost, r.refusals...)
	return nil
}

// withBlocks plans a candidate again for fewer blocks, if it has more.
func (r *race) withBlocks(c candidate, count int) (candidate, bool) {
	algorithm, err := r.c.Op.Algorithm(c.name)
	if err != nil || !algorithm.UsesSMs || c.plan.Slices() <= count {
		return c, false
	}
	target := r.target
	target.Slices = count
	c.plan, err = r.c.Op.Plan(algorithm, r.c.Case, target, r.e.Tuning)
	return c, err == nil && plan.Arrange(r.roomiest(c.plan), r.e.from).Private.Bytes <= r.e.room
}

func (r *race) enter(c candidate) error {
	once, err := r.time(c.plan)
	var lacking backend.Unavailable
	switch {
	case errors.As(err, &lacking) && !lacking.ForMemory:
		r.unavailable = cmp.Or(r.unavailable, err)
	case errors.As(err, new(refusal)) && r.ctx.Err() == nil:
		r.refusals = append(r.refusals, fmt.Errorf("%s: %w", c.name, err))
	case err != nil:
		return err
	case r.winner.plan == nil || once < r.best:
		r.winner, r.best = c, once
	}
	return r.unload(r.e)
}

// time loads a plan and returns about how long a call takes. It stops at a slow sample.
func (r *race) time(p *plan.Program) (time.Duration, error) {
	if err := r.loadCold(r.e, p); err != nil {
		return 0, err
	}
	first, err := r.timeBatch(r.e.program, 1, false)
	if err != nil {
		return 0, err
	}
	once := slowest(first)
	if r.batch == 0 {
		r.allot(once)
	}
	// The first call of a case, and a library's first, may pay for more than itself.
	samples, needs := r.samples, p.Needs()
	switch {
	case p.ViaHost():
		samples = max(hostSamples, samples)
	case r.winner.plan == nil || needs.Library || needs.Rails || needs.CuBLAS:
		samples = max(1, samples)
	case samples == 0 || r.slow(once, 1):
		return once, nil
	}
	if err := r.e.program.Prepare(r.batch); err != nil {
		return 0, refusal{err}
	}
	var times []float64
	for len(times) < samples && (len(times) == 0 || !r.slow(once, r.batch)) {
		batch, err := r.timeBatch(r.e.program, r.batch, false)
		if err != nil {
			return 0, err
		}
		once = slowest(batch) / time.Duration(r.batch)
		times = append(times, float64(once))
	}
	median, _ := stats.PercentileNearestRank(times, 50)
	return time.Duration(median), nil
}

func (r *race) slow(once time.Duration, calls int) bool {
	return r.winner.plan != nil && float64(once) > slowFactor*float64(r.best)+float64(slowSlack)/float64(calls)
}

// allot shares out the race's calls, given how long one takes. All candidates get the same
// batch, so that the cost of starting a sample weighs alike on each.
func (r *race) allot(once time.Duration) {
	if r.isLibrary(r.e) { // a noisy choice would weaken the baseline
		r.samples = briefSamples
		r.batch = min(libraryRaceBatch, innerFor(once))
		if r.Cold {
			r.batch = 1
		}
		return
	}
	calls := raceWarmUps*warmUpCalls(once)/r.entrants - 1
	r.batch = 1
	for !r.Cold && r.batch < estimateCalls && 4*r.batch <= calls {
		r.batch *= 2
	}
	r.samples = min(briefSamples, max(0, calls/r.batch))
}

// dropHopeless leaves out candidates that put far more on the links than another does.
func dropHopeless(candidates []candidate) []candidate {
	var fewest int64
	bytes := map[*plan.Program]int64{}
	for _, c := range candidates {
		bytes[c.plan] = busiestLink(c.plan)
		if bytes[c.plan] > 0 {
			fewest = min(cmp.Or(fewest, bytes[c.plan]), bytes[c.plan])
		}
	}
	return slices.DeleteFunc(candidates, func(c candidate) bool {
		return float64(bytes[c.plan]) > hopelessFactor*float64(fewest) && bytes[c.plan] > fewest+hopelessBytes
	})
}

// busiestLink is the maximum bytes that a member sends or receives in a call. It is 0 for a plan
// whose moves do not tell.
func busiestLink(p *plan.Program) int64 {
	sent, received := make([]int64, p.Members()), make([]int64, p.Members())
	for m, counted := range p.Steps() {
		switch step := counted.Step.(type) {
		case plan.Gemm, plan.Experts, plan.Library:
			return 0
		case plan.Move:
			carry := func(from, to plan.Member, far plan.Ref) {
				bytes := step.Bytes
				if p.Buffers[far.Buffer].Kind == plan.Mailbox { // half of a packet is its tag
					bytes *= 2
				}
				if from != to {
					sent[from], received[to] = sent[from]+bytes, received[to]+bytes
				}
			}
			for _, src := range step.Src {
				carry(src.Member, m, src)
			}
			for _, dst := range step.Dst {
				carry(m, dst.Member, dst)
			}
		}
	}
	return max(slices.Max(sent), slices.Max(received))
}
