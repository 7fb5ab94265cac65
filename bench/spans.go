package bench

import (
	"fmt"

	"tsbench/internal/backend"
	"tsbench/internal/elem"
	"tsbench/internal/pattern"
	"tsbench/internal/plan"
	"tsbench/ops"
)

// guardRound keeps the guards' bytes apart from every round's data.
const guardRound = 1<<32 - 1

// watched is a span that the check verifies, with what to call it.
type watched struct {
	backend.Span
	name  string
	start int64 // the heap offset of the element that a message counts as 0
}

// locate returns the heap offset of a byte of the span.
func (w watched) locate(at int64) int64 {
	_, to := w.Recipe.Strides.Locate(at)
	return w.Offset + to
}

func (w watched) describe(offset int64, got uint64) string {
	t := w.Recipe.Type
	return fmt.Sprintf("element %d of %s is %s, want %s",
		(w.locate(offset)-w.start)/t.Size(), w.name, t.Format(got), t.Format(w.Recipe.Element(offset)))
}

func (t *trial) recipe(kind pattern.Kind, round int) pattern.Recipe {
	return pattern.Recipe{Kind: kind, Type: t.c.Type, Op: t.c.Case.Op, Seed: t.Seed, Round: uint32(round),
		Group: t.labels(), From: t.member}
}

// timingRecipe is round 0.
func (t *trial) timingRecipe() pattern.Recipe {
	if t.c.Type.Float() {
		return t.recipe(pattern.Normal, 0)
	}
	return t.recipe(pattern.Bits, 0)
}

func (t *trial) checkRecipe(round int) pattern.Recipe {
	if t.c.Op.Reduces {
		return t.recipe(pattern.Exact, round)
	}
	return t.recipe(pattern.Bits, round)
}

func (t *trial) fillInputs(recipe pattern.Recipe) {
	inputs := []watched{{Span: backend.Span{Extent: t.in, Recipe: recipe}}}
	if t.c.Op.Product != nil {
		inputs = append(t.operands(recipe), watched{Span: t.workspace()})
	} else if t.c.Op.Workload != nil {
		inputs = t.staged[recipe.Round].in
	}
	for _, input := range inputs {
		t.device.Fill(input.Span)
	}
}

// outputs is what the operation declares that this rank must end with.
func (t *trial) outputs(recipe pattern.Recipe) (spans []watched) {
	if t.c.Op.Product != nil {
		return []watched{t.result(recipe)}
	} else if t.c.Op.Workload != nil {
		return t.staged[recipe.Round].out
	}
	for _, region := range t.c.Op.Expect(t.c.Case, t.member) {
		recipe.From, recipe.Offset = region.From, region.FromOffset
		extent := plan.Extent{Offset: t.out.Offset + region.Offset, Bytes: region.Bytes}
		spans = append(spans, watched{backend.Span{Extent: extent, Recipe: recipe}, "the output", t.out.Offset})
	}
	return spans
}

// keptInputs is the part of the input that the output does not replace.
func (t *trial) keptInputs(recipe pattern.Recipe) (spans []watched) {
	if t.c.Op.Product != nil {
		return t.operands(recipe)
	} else if t.c.Op.Workload != nil {
		return t.staged[recipe.Round].kept
	}
	clamp := func(offset int64) int64 { return min(max(offset, t.in.Offset), t.in.End()) }
	for _, ends := range [][2]int64{{t.in.Offset, clamp(t.out.Offset)}, {clamp(t.out.End()), t.in.End()}} {
		if extent := (plan.Extent{Offset: ends[0], Bytes: ends[1] - ends[0]}); extent.Bytes > 0 {
			recipe.Offset = extent.Offset - t.in.Offset
			spans = append(spans, watched{backend.Span{Extent: extent, Recipe: recipe}, "the input", t.in.Offset})
		}
	}
	return spans
}

// guards lie on both sides of everything that e may write on this rank.
func (t *trial) guards(e *entry) (spans []watched) {
	recipe := t.recipe(pattern.Bits, guardRound)
	recipe.Type = elem.Uint8
	guard := func(name string, extent plan.Extent) {
		for side, offset := range []int64{extent.Offset - plan.GuardBytes, extent.End()} {
			recipe.Offset = offset
			span := backend.Span{Extent: plan.Extent{Offset: offset, Bytes: plan.GuardBytes}, Recipe: recipe}
			spans = append(spans, watched{span, "the guard " + []string{"before ", "after "}[side] + name, offset})
		}
	}
	if t.c.InPlace {
		guard("the data", t.in.Union(t.out))
	} else {
		guard("the input", t.in)
		guard("the output", t.out)
	}
	for id, buffer := range e.chosen.plan.Buffers {
		if buffer.Kind != plan.Data || id >= int(ops.BufferB) {
			guard(buffer.Name, e.layout.Buffers[id])
		}
	}
	guard("the flags", e.layout.Flags)
	return spans
}
