package bench

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"tsbench/internal/backend"
	"tsbench/internal/plan"
	"tsbench/ops"
)

const (
	// A kernel is timed in so many samples, of batches that aim to last so long.
	kernelSamples, kernelSampleTime, maxKernelBatch = 3, 400 * time.Microsecond, 64
	// A GPU slows as it warms up, which favours the kernels that ran first. So the best few, if they
	// are close, run again in the opposite order.
	finalists, closeFinish = 3, 1.08
	// Calls that last so long reach the power limit, where the clock swings by a tenth between one
	// kernel's turn and the next's. There the favourites join the final too, and it has several rounds.
	throttledCall, favourites, throttledRounds = 4 * time.Millisecond, 2, 3
)

// kernelChoices returns a candidate's plan with each GEMM kernel that is worth timing. tsbench's
// kernels and cuBLASLt's heuristics get the same number of tries. It is empty where there is no choice.
func (r *rank) kernelChoices(c Case, e *entry, first candidate) (plans []*plan.Program) {
	if first.plan.GemmConfig() == "" || e.Tuning.FixedGemm || r.info.Placement == backend.PlacementHost || r.info.Placement == backend.PlacementTimeSliced {
		return nil
	}
	algorithm, _ := c.Op.Algorithm(first.name)
	if e.algorithm != nil {
		algorithm = *e.algorithm
	}
	for tuning := e.Tuning; len(plans) < ops.GemmChoices; tuning.GemmChoice++ {
		if first.plan.Needs().CuBLAS {
			plans = append(plans, plan.WithHeuristic(first.plan, tuning.GemmChoice))
		} else if p, err := c.Op.Plan(algorithm, c.Case, r.target, tuning); err == nil {
			plans = append(plans, p)
		} else {
			break
		}
	}
	return plans
}

// kernelRoom is the private memory that any of a candidate's own kernels needs.
func (r *rank) kernelRoom(c Case, e *entry, first candidate, data int64) (room int64) {
	if first.plan.Needs().CuBLAS {
		return 0
	}
	for _, p := range r.kernelChoices(c, e, first) {
		room = max(room, plan.Arrange(r.roomiest(p), data).Private.Bytes)
	}
	return room
}

// chooseKernels gives each of e's candidates its fastest GEMM kernel. Plans that put the same question
// to cuBLASLt, such as serial and nccl, share one answer.
func (t *trial) chooseKernels(e *entry) error {
	for i, c := range e.candidates {
		plans, question := t.kernelChoices(t.c, e, c), libraryQuestion(c.plan)
		if len(plans) < 2 {
			continue
		}
		if best, known := t.heuristics[question]; known {
			e.candidates[i].plan = plans[best]
			continue
		}
		best, refusals, err := t.raceKernels(e, plans)
		if err != nil {
			return err
		}
		e.candidates[i].plan = plans[max(best, 0)]
		if len(refusals) > 0 {
			e.lost = append(e.lost, fmt.Errorf("%d of %s's GEMM kernels: %w", len(refusals), c.name, refusals[0]))
		} else if question != "" && best >= 0 {
			t.heuristics[question] = best
		}
	}
	return nil
}

// libraryQuestion is the same for plans whose calls of cuBLASLt have the same shapes, and the same
// heuristics to choose from. It is empty for a plan that makes none.
func libraryQuestion(p *plan.Program) (question string) {
	needs := p.Needs()
	for _, counted := range p.Steps() {
		if g, ok := counted.Step.(plan.Gemm); ok && needs.CuBLAS {
			question += fmt.Sprintln(g.Blocks[0].Rows, p.Flags > 0 || needs.Library || needs.Rails)
		}
	}
	return question
}

// raceKernels returns the index of the fastest plan, or -1 if none ran, and why any failed to load.
func (t *trial) raceKernels(e *entry, plans []*plan.Program) (best int, refusals []error, err error) {
	var order []int // of the plans that are still in the race
	times, batch := make([]time.Duration, len(plans)), 0
	heat := func(i int) error {
		took, err := t.timeKernel(e, plans[i], &batch)
		times[i] += took
		if errors.As(err, new(refusal)) && !errors.As(err, new(backend.Unavailable)) && t.ctx.Err() == nil {
			refusals, order = append(refusals, err), slices.DeleteFunc(order, func(other int) bool { return other == i })
			return nil
		}
		return err
	}
	for i := range plans {
		order = append(order, i)
		if err := heat(i); errors.As(err, new(backend.Unavailable)) {
			order = order[:len(order)-1]
			break // cuBLASLt has no more heuristics
		} else if err != nil {
			return 0, nil, err
		}
	}
	if len(order) == 0 {
		return -1, refusals, nil
	}
	byTime := func(a, b int) int { return cmp.Compare(times[a], times[b]) }
	slices.SortStableFunc(order, byTime)
	final, rounds := finalOf(order, times)
	for range rounds {
		slices.Reverse(final)
		for _, i := range final {
			if err := heat(i); err != nil {
				return 0, nil, err
			}
		}
		final = slices.DeleteFunc(final, func(i int) bool { return !slices.Contains(order, i) })
	}
	if len(final) == 0 {
		return append(order, -1)[0], refusals, nil
	}
	slices.Sort(final)
	return slices.MinFunc(final, byTime), refusals, nil
}

// finalOf returns the kernels that run again, in the order that they first ran, and how often they do.
func finalOf(fastestFirst []int, times []time.Duration) (final []int, rounds int) {
	best := times[fastestFirst[0]]
	throttled := best >= throttledCall
	for place, i := range fastestFirst {
		if place < finalists && float64(times[i]) <= closeFinish*float64(best) || throttled && i < favourites {
			final = append(final, i)
		}
	}
	slices.Sort(final)
	switch {
	case len(final) == 1:
		return final, 0
	case throttled:
		return final, throttledRounds
	}
	return final, 1
}

// timeKernel loads a plan in e's place, and returns its median time for a batch. The first to run
// sets the batch for all.
func (t *trial) timeKernel(e *entry, p *plan.Program, batch *int) (median time.Duration, err error) {
	if err := t.loadCold(e, p); err != nil {
		return 0, err
	}
	if *batch == 0 {
		var first []backend.Sample
		for i := 0; i < 2; i++ { // the very first call may pay for more than itself
			if first, err = t.timeBatch(e.program, 1, false); err != nil {
				return 0, err
			}
		}
		if *batch = int(min(maxKernelBatch, 1+kernelSampleTime/max(1, slowest(first)))); t.Cold {
			*batch = 1
		}
	}
	if err := e.program.Prepare(*batch); err != nil {
		return 0, cmp.Or[error](t.unload(e), refusal{err})
	}
	times := make([]time.Duration, kernelSamples)
	for i := range times {
		samples, err := t.timeBatch(e.program, *batch, false)
		if err != nil {
			return 0, err
		}
		times[i] = slowest(samples)
	}
	slices.Sort(times)
	return times[kernelSamples/2], t.unload(e)
}

// untuned reports whether a plan runs the plain GEMM kernel because the GPU has no other.
func (r *rank) untuned(p *plan.Program) bool {
	return p != nil && r.info.Placement != backend.PlacementHost && !r.info.Hopper && p.RunsOwnGemm()
}
