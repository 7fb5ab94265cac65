package ops

import (
	"slices"

	"tsbench/internal/plan"
)

// panelWalk is the order in which members take the panels of K, and whom they get them from.
//
// In SUMMA all take them in order, each from its owner. In Cannon member (i, j) starts at
// panel i + j, which it gets from the owner: that is the skew. Each later one is what its next
// neighbour in the line has just had.
type panelWalk struct {
	builder
	split
	panels, depth int64
	rows, columns []plan.Extent // the pieces of a member's A and B
}

func (w panelWalk) panel(m plan.Member, step int64) int64 {
	if q := w.mesh().Q; w.op.Product.Square {
		step += int64(m)/q + int64(m)%q
	}
	return step % w.panels
}

func (w panelWalk) owner(o operand, panel int64) plan.Member {
	return o.member(panel * int64(o.line.Size) / w.panels)
}

// supplier is m itself where it owns the panel.
func (w panelWalk) supplier(o operand, m plan.Member, step int64) plan.Member {
	owner := w.owner(o, w.panel(m, step))
	if !w.op.Product.Square || step == 0 || owner == m {
		return owner
	}
	return w.neighbour(o, m, 1)
}

func (w panelWalk) neighbour(o operand, m plan.Member, places int64) plan.Member {
	size := int64(o.line.Size)
	return o.member((int64(o.line.Member(plan.Rank(m))) + places + size) % size)
}

// place is where m has a panel: within its own block, or packed in the workspace.
func (w panelWalk) place(o operand, m plan.Member, panel int64) slab {
	if block := w.startingBlock(o, m); w.owner(o, panel) == m {
		return w.from(block, 0, panel*w.depth%block.pitch)
	}
	return slab{w.row(BufferWorkspace, m, o.workspace+panel*o.rows*w.depth, 1), w.depth}
}

// fetch returns the steps that bring m some rows of a step's panel, which are none if it owns
// them. arrival numbers them alike on every member.
func (w panelWalk) fetch(o operand, m plan.Member, step int64, rows plan.Extent, arrival int) []plan.Step {
	panel, supplier := w.panel(m, step), w.supplier(o, m, step)
	if supplier == m {
		return nil
	}
	supplied := plan.Wait{Flag: flagReady, From: one(supplier), Value: nth(1)}
	if supplier != w.owner(o, panel) {
		supplied.Flag, supplied.Value = flagArrived, nth(arrival-len(w.rows)-len(w.columns))
	}
	move := w.copySlab(w.from(w.place(o, supplier, panel), rows.Offset, 0), w.from(w.place(o, m, panel), rows.Offset, 0), rows.Bytes, w.depth)
	move.Tile = laneMove(nil, nil, move.Bytes, w.lane).Tile
	if arrival > 1+len(w.columns) { // the first waves are under way
		move = w.paced(move, w.split, 2*fetchShare(min(w.M/w.mesh().P, w.N/w.mesh().Q)))
	}
	arrived := plan.Signal{Flag: flagArrived, To: one(m), Value: nth(arrival)}
	if before := w.neighbour(o, m, -1); w.op.Product.Square && step+1 < w.panels && w.supplier(o, before, step+1) == m {
		arrived.To = append(arrived.To, before)
	}
	return []plan.Step{supplied, move, arrived}
}

// multiplyPanels cuts a panel's first rows by columns too, so that the first tiles wait only
// for a piece of A and a piece of B.
func (b builder) multiplyPanels() (*plan.Program, error) {
	const mostPieces = 8 // of each operand; each costs the lane a fence
	s, err := b.split(min(b.Members-1, 1) * max(1, b.Slices/8))
	if err != nil {
		return nil, err
	}
	mesh, wave := b.mesh(), plan.RoundUp(int64(band(s.engine, s.slices))*tileRows(s.engine), tileRows(plan.Hopper))
	w := panelWalk{builder: b, split: s, panels: mesh.panels(), depth: b.K / mesh.panels(),
		rows: pieces(b.M/mesh.P, wave, mostPieces), columns: pieces(b.N/mesh.Q, wave, mostPieces)}
	p := b.lodged(s, firstShardFlag, w.steps)
	product := p.Lanes[0][len(p.Lanes[0])-1].Steps[0].(plan.Gemm)
	p.Buffers = append(p.Buffers, plan.Buffer{Name: "the partial sums", Kind: plan.Scratch, Bytes: product.SumsBytes()})
	return p, nil
}

func (w panelWalk) steps(m plan.Member) (steps []plan.Step, g plan.Gemm) {
	left, right := w.operands(m)
	peers := slices.DeleteFunc(w.others(m), func(peer plan.Member) bool {
		return !left.line.Has(plan.Rank(peer)) && !right.line.Has(plan.Rank(peer))
	})
	g = w.gemm(w.engine, m, w.slices)
	g.K, g.Sums = w.depth, plan.Ref{Buffer: BufferWorkspace + 1, Member: m}
	steps = []plan.Step{plan.Signal{Flag: flagReady, To: peers, Value: nth(1), Relaxed: true}}
	arrival := 0
	for step := range w.panels {
		a, b := w.place(left, m, w.panel(m, step)), w.place(right, m, w.panel(m, step))
		g.Panels = append(g.Panels, plan.Panel{B: b.Ref, APitch: a.pitch, BPitch: b.pitch})
		var waits []plan.Wait // for the latest piece, and so for all before it
		fetch := func(o operand, rows plan.Extent) {
			arrival++
			if more := w.fetch(o, m, step, rows, arrival); more != nil {
				steps, waits = append(steps, more...), one(plan.Wait{Flag: flagArrived, From: one(m), Value: nth(arrival), Slices: w.lane})
			}
		}
		multiply := func(rows, columns plan.Extent) {
			block := plan.RowBlock{Rows: rows.Bytes, Columns: columns, A: w.from(a, rows.Offset, 0).Ref, Waits: waits}
			if step == w.panels-1 {
				block.Out = one(w.row(bufferOut, m, rows.Offset, right.rows))
			}
			g.Blocks = append(g.Blocks, block)
		}
		fetch(left, w.rows[0])
		for _, columns := range w.columns {
			fetch(right, columns)
			multiply(w.rows[0], columns)
		}
		for _, rows := range w.rows[1:] {
			fetch(left, rows)
			multiply(rows, sized(right.rows))
		}
	}
	return append(steps, plan.Signal{Flag: flagDone, To: peers, Value: nth(1), Relaxed: true}, plan.Wait{Flag: flagDone, From: peers, Value: nth(1)}), g
}
