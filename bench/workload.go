package bench

import (
	"slices"

	"tsbench/internal/backend"
	"tsbench/internal/pattern"
	"tsbench/internal/plan"
	"tsbench/ops"
)

// contents is what a workload declares for one round, on this rank.
type contents struct{ in, kept, out []watched }

// stage works out a workload's data for the timed round and for rounds first to last, which
// can then follow each other with no word from the host. It is collective.
func (t *trial) stage(e *entry, first, last int) error {
	if t.c.Op.Workload == nil {
		return nil
	}
	t.staged = map[uint32]contents{0: t.contentsOf(e, t.member, t.timingRecipe())}
	for round := first; round <= last; round++ {
		t.staged[uint32(round)] = t.contentsOf(e, t.member, t.checkRecipe(round))
		t.pulse.Beat()
	}
	var tables []*pattern.Table
	for _, c := range t.staged {
		for _, span := range slices.Concat(c.in, c.out) {
			if span.Recipe.Table != nil {
				tables = append(tables, span.Recipe.Table)
			}
		}
	}
	if err := t.settle(); err != nil {
		return err
	}
	return t.device.Stage(tables)
}

func (t *trial) contentsOf(e *entry, m plan.Member, recipe pattern.Recipe) (all contents) {
	watch := func(c ops.Content) watched {
		extent := plan.Extent{Offset: t.buffers[c.Buffer].Offset + c.Offset, Bytes: c.Bytes}
		w := watched{backend.Span{Extent: extent, Recipe: c.Recipe}, c.Name, extent.Offset}
		if c.Recipe.Strides.Run > 0 { // it is one of several that make up the array
			w.start -= c.Offset
		}
		return w
	}
	recipe.From = m
	in, out := t.c.Op.Workload.Contents(t.c.Case, m, ops.Round{Recipe: recipe, CountsGiven: e.chosen.name == ops.NCCL})
	for _, c := range in {
		if all.in = append(all.in, watch(c)); !c.Replaced {
			all.kept = append(all.kept, watch(c))
		}
	}
	for _, c := range out {
		all.out = append(all.out, watch(c))
	}
	return all
}
