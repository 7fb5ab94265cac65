package bench

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/docker/go-units"

	"tsbench/internal/backend"
	"tsbench/internal/plan"
	"tsbench/internal/plugin"
	"tsbench/ops"
	"tsbench/report"
)

// longestCall is the estimate, in seconds, above which a case is skipped.
const longestCall = 60

// A CPU does about so many operations in the time that it reduces one byte.
const flopsPerByte = 10

var errSpread = errors.New("it needs ranks that share memory, and these are on several nodes")

// candidate is an algorithm's plan for a case.
type candidate struct {
	name    string
	plan    *plan.Program
	library bool // it is NCCL, in some mode
}

// entry is the state of one algorithm while a case is measured.
type entry struct {
	Algo
	twin       *entry // another entry with the same plan, whose measurement this one shares
	part       part
	algorithm  *ops.Algorithm // of a part
	candidates []candidate    // several where only a timing can choose
	from, room int64          // its private part of the heap

	chosen  candidate
	config  string // what the race chose beside the algorithm
	layout  plan.Layout
	program backend.Program // nil unless loaded
	about   description     // of the program last loaded
	inner   int
	timings timings

	plugin *plugin.Program // the same as program, if it is a plug-in's, and kept once unloaded
	undone finding         // what a plug-in's timed batches left unwritten

	status report.Status // empty until it is finished
	wrong  *int64
	notes  []string
	lost   []error // why candidates or kernels that this machine has could not run
}

// operations is how many one of e's batches makes.
func (e *entry) operations() int { return e.inner * max(1, e.chosen.plan.Operations) }

func (e *entry) end(status report.Status, reason error) {
	e.status, e.notes = status, append(e.notes, reason.Error())
}

// leftOut returns a note for each candidate that e lost.
func (e *entry) leftOut() (notes []string) {
	for _, reason := range e.lost {
		notes = append(notes, "left out "+reason.Error())
	}
	return notes
}

// lineUp plans each of a case's algorithms, or finds why it must be skipped. It
// returns the heap that they need together, which is 0 if none can run.
func (r *rank) lineUp(c Case) (entries []*entry, heap int64) {
	data := plan.Arrange(&plan.Program{Buffers: c.Op.Buffers(c.Case)}, 0).Private.Offset
	unfit := r.admit(c, data)
	for _, algo := range c.Algos {
		e := &entry{Algo: algo}
		entries = append(entries, e)
		if unfit != nil {
			e.end(report.StatusSkipped, unfit)
			continue
		}
		r.nominate(c, e, data)
	}
	r.pairTwins(c, entries)
	for _, e := range r.parts(c, entries) {
		r.nominate(c, e, data)
		entries = append(entries, e)
	}
	for {
		var largest *entry
		heap = data
		for _, e := range entries {
			if e.status == "" {
				e.from, heap = heap, heap+e.room
				if largest == nil || e.room > largest.room {
					largest = e
				}
			}
		}
		switch {
		case largest == nil || running(entries)[0].part != asked: // parts are of no use alone
			return entries[:len(c.Algos)], 0
		case heap <= r.free:
			return entries, heap
		case largest.part == asked:
			largest.end(report.StatusSkipped, r.tooBig(heap))
		default: // the rows' notes name the parts that fail
			largest.end(report.StatusError, r.tooBig(heap))
		}
	}
}

// pairTwins measures auto and the algorithm that it chose only once, where both are listed. The time of a
// short call depends on what ran before it, so two rows of one plan could otherwise differ.
func (r *rank) pairTwins(c Case, entries []*entry) {
	for _, auto := range running(entries) {
		for _, e := range running(entries) {
			if auto.Name == ops.Auto && len(auto.candidates) == 1 && !r.racesBlocks(c, auto) && e.Name == auto.candidates[0].name &&
				slices.Equal(e.Params, auto.Params) && e.Tuning == auto.Tuning && r.Inject.Kind == "" {
				e.twin, e.status = auto, report.StatusSkipped
			}
		}
	}
}

// admit returns the reason why no algorithm can run a case, if there is one.
func (r *rank) admit(c Case, data int64) error {
	if data > r.free {
		return r.tooBig(data)
	}
	if rate := r.info.SlowestRate; rate > 0 {
		work := float64(max(c.Op.Traffic(c.Case), c.Op.Footprint(c.Case))) + c.Op.FLOPs(c.Case)/flopsPerByte
		if seconds := work * float64(r.groups()) / rate; seconds > longestCall {
			return fmt.Errorf("a call could take %.0f s on this CPU, and the limit is %d s", math.Ceil(seconds), longestCall)
		}
	}
	return nil
}

func (r *rank) tooBig(heap int64) error {
	return fmt.Errorf("each rank needs %s (%d bytes), and %s (%d bytes) is free for it",
		byteSize(heap), heap, byteSize(r.free), r.free)
}

func byteSize(bytes int64) string { return units.BytesSize(float64(bytes)) }

// nominate gives e the plans that it may run.
func (r *rank) nominate(c Case, e *entry, data int64) {
	if e.Plugin != "" {
		r.nominatePlugin(c, e, data)
		return
	}
	algorithms := c.Op.Choices(c.Case, r.crossesNodes(c), r.info.Peers)
	if e.algorithm != nil {
		algorithms = []ops.Algorithm{*e.algorithm}
	} else if e.Name != ops.Auto {
		algorithm, err := c.Op.Algorithm(e.Name)
		if err != nil {
			e.end(report.StatusError, err)
			return
		}
		algorithms = []ops.Algorithm{algorithm}
	}
	var reason error
	for _, algorithm := range algorithms {
		if r.crossesNodes(c) && algorithm.Reach != ops.Network {
			reason = errSpread
			continue
		}
		for _, variant := range c.Op.Variants(algorithm, c.Case, r.target, e.Tuning) {
			reason = cmp.Or(reason, r.enter(c, e, variant, data))
		}
		if len(e.candidates) > 0 && !c.Op.Races(r.info.Placement == backend.PlacementGPUs || !r.info.Peers) {
			break
		}
	}
	if len(e.candidates) > 1 {
		e.candidates = dropHopeless(e.candidates)
	}
	for _, one := range e.candidates {
		e.room = max(e.room, plan.Arrange(r.roomiest(one.plan), data).Private.Bytes, r.kernelRoom(c, e, one, data))
	}
	if len(e.candidates) == 0 {
		e.end(report.StatusSkipped, cmp.Or(reason, errSpread))
	}
}

// enter adds an algorithm's plan to e's candidates, or returns why it cannot run.
func (r *rank) enter(c Case, e *entry, algorithm ops.Algorithm, data int64) error {
	p, err := c.Op.Plan(algorithm, c.Case, r.target, e.Tuning)
	if err != nil {
		return err
	}
	if err := cmp.Or(r.supports(p.Needs()), r.fitsHost(p)); err != nil {
		return err
	}
	room := plan.Arrange(r.roomiest(p), data).Private.Bytes
	if data+room > r.free {
		err := r.tooBig(data + room)
		e.lost = append(e.lost, fmt.Errorf("%s: %w", algorithm.Name, err))
		return err
	}
	e.candidates = append(e.candidates, candidate{algorithm.Name, p, algorithm.Library})
	return nil
}

func (r *rank) supports(needs plan.Needs) error {
	if needs.CuBLAS && r.noCuBLAS != nil {
		return r.noCuBLAS
	}
	if (needs.Library || needs.Rails) && r.noLibrary != nil {
		return r.noLibrary
	}
	return r.device.CanRun(needs)
}

// agreeOnCuBLAS makes all processes skip the same algorithms when only some of their machines have
// cuBLASLt.
func (r *rank) agreeOnCuBLAS(cases []Case) error {
	if r.Job == nil || !slices.ContainsFunc(cases, func(c Case) bool { return c.Op.Multiplies() }) {
		return nil
	}
	var own string
	if err := r.backend.Supports(plan.Needs{CuBLAS: true}); err != nil {
		own = fmt.Sprintf("%s: %v", r.name(r.world.Rank()), err)
	}
	reasons, err := allGather(r, own, nil)
	if reason := cmp.Or(reasons...); reason != "" {
		r.noCuBLAS = errors.New(reason)
	}
	return err
}

func running(entries []*entry) []*entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e *entry) bool { return e.status != "" })
}
