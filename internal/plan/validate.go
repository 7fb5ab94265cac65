package plan

import (
	"errors"
	"fmt"
	"slices"
)

// Validate shows that every step is well formed and stays within its buffers.
// It is quick enough to run before every load.
func Validate(p *Program) error {
	if p.NodeSize < 0 || p.NodeSize > 0 && p.Members()%p.NodeSize != 0 {
		return fmt.Errorf("%d members do not fill nodes of %d", p.Members(), p.NodeSize)
	}
	for m, streams := range p.Lanes {
		for i, stream := range streams {
			err := p.validateStream(Member(m), stream)
			if err == nil && stream.Lodging != OwnLaunches {
				err = p.validateFused(streams, i)
			}
			if err != nil {
				return fmt.Errorf("member %d: %w", m, err)
			}
		}
	}
	return nil
}

func (p *Program) validateStream(m Member, stream Stream) error {
	if stream.Slices < 1 {
		return errors.New("a stream has no CTAs")
	}
	for counted := range Flatten(stream.Steps) {
		var err error
		switch step := counted.Step.(type) {
		case Move:
			err = p.validateMove(m, step, counted.Passes, stream.Slices)
		case Signal:
			err = p.validateFlag(step.Flag, step.To)
		case Wait:
			if err = p.validateFlag(step.Flag, step.From); step.Slices > 0 && (stream.Lodging == OwnLaunches || step.Slices > p.Slices()) {
				err = fmt.Errorf("this stream cannot wait for %d CTAs", step.Slices)
			}
		case Gemm:
			err = p.validateGemm(m, step, stream)
		case Experts:
			err = p.validateExperts(m, step, stream.Slices)
		case Library:
			for _, call := range step.Calls {
				err = errors.Join(err, p.inBounds(call.Src, 0, call.SrcBytes), p.inBounds(call.Dst, 0, call.DstBytes))
				if call.Collective == Put {
					err = errors.Join(err, p.inBounds(call.Dst, 0, call.Count))
				}
			}
			if call := step.Whole; call != nil {
				err = errors.Join(err, p.inBounds(call.Src, 0, call.SrcBytes), p.inBounds(call.Dst, 0, call.DstBytes))
			}
		case Repeat:
			err = errors.New("a repeat holds another repeat")
		}
		if counted.Passes > 1 && !counted.Step.inKernel() {
			err = errors.New("a repeat holds a step that runs outside a kernel")
		}
		if err == nil {
			err = p.validateReach(m, counted.Step)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *Program) validateMove(m Member, move Move, passes, ctas int) error {
	switch {
	case len(move.Src) == 0:
		return errors.New("a move has no source")
	case move.Engine != CE && (move.Tile < 1 || move.First < 0 || move.First >= ctas):
		return fmt.Errorf("a move has tiles of %d bytes from CTA %d of %d", move.Tile, move.First, ctas)
	case move.Engine >= TMA && len(move.Src) > 1, move.Engine >= CE && len(move.Dst) > 1:
		return errors.New("a move has more sources or destinations than its engine takes")
	case move.Shared && (move.Engine != SM || move.Chunk > 0 || move.First > 0 || passes > 1):
		return errors.New("only a plain move from CTA 0, outside a repeat, may be shared")
	case passes > 1 && move.Chunk == 0 && move.Bytes > 0: // a GPU would make it only in the first pass
		return errors.New("a move in a repeat has no chunk")
	case move.Length(passes) > 0 && move.Chunk > 0:
		return fmt.Errorf("%d passes of %d bytes do not cover a move of %d", passes, move.Chunk, move.Bytes)
	}
	if move.Strides.Run > 0 {
		return p.validateStrided(move)
	}
	unit := int64(1)
	switch {
	case move.Engine == TMA:
		unit = TMAAlignment
	case len(move.Src) > 1:
		unit = p.Type.Size()
	}
	if (move.Bytes|move.Chunk|move.Tile)%unit != 0 {
		return fmt.Errorf("a move's lengths are not multiples of %d", unit)
	}
	for ref := range move.Refs() {
		if err := p.validateRef(move, ref, passes, unit); err != nil {
			return err
		}
	}
	plain := 0
	for _, src := range move.Src {
		if p.Buffers[src.Buffer].Kind != Mailbox {
			plain++
		} else if src.Member != m && !p.Staged {
			return errors.New("a move polls another member's mailbox")
		}
	}
	if p.hasMailbox() && (plain > 1 || move.Shared || move.Engine == TMA) {
		return errors.New("in a plan with a mailbox, a move must be made of packets and have at most one source outside a mailbox")
	}
	return nil
}

func (p *Program) validateRef(move Move, ref Ref, passes int, unit int64) error {
	for pass := range passes {
		// Without slots the place only advances, so its ends are the extremes.
		if ref.Slots == 0 && pass > 0 && move.Length(pass+1) == move.Chunk && pass < passes-1 {
			continue
		}
		if err := p.inBounds(ref, pass, move.Length(pass)); err != nil {
			return err
		}
	}
	buffer := p.Buffers[ref.Buffer]
	if buffer.Kind == Mailbox {
		if move.Engine != Packets {
			return fmt.Errorf("only packets may touch the mailbox %s", buffer.Name)
		}
		unit = PacketBytes
		if (move.Tile|buffer.Bytes)%unit != 0 {
			return fmt.Errorf("%s is not cut into whole packets", buffer.Name)
		}
	}
	if (ref.Offset|ref.Stride)%unit != 0 {
		return fmt.Errorf("offset %d in %s is not aligned to %d bytes", ref.Offset, buffer.Name, unit)
	}
	return nil
}

func (p *Program) inBounds(ref Ref, pass int, bytes int64) error {
	if ref.Buffer < 0 || int(ref.Buffer) >= len(p.Buffers) || !p.hasMember(ref.Member) {
		return fmt.Errorf("out of bounds: there is no buffer %d on member %d", ref.Buffer, ref.Member)
	}
	buffer, at := p.Buffers[ref.Buffer], ref.At(pass)
	if bytes > 0 && (at < 0 || at+bytes > buffer.Bytes) {
		return fmt.Errorf("out of bounds: bytes %d to %d of %s, which has %d", at, at+bytes, buffer.Name, buffer.Bytes)
	}
	return nil
}

func (p *Program) validateFlag(flag Flag, members []Member) error {
	if flag < 0 || int(flag) >= p.Flags {
		return fmt.Errorf("out of bounds: flag %d of %d", flag, p.Flags)
	}
	for _, m := range members {
		if !p.hasMember(m) {
			return fmt.Errorf("out of bounds: there is no member %d", m)
		}
	}
	return nil
}

func (p *Program) hasMailbox() bool {
	return slices.ContainsFunc(p.Buffers, func(b Buffer) bool { return b.Kind == Mailbox })
}

func (p *Program) hasMember(m Member) bool { return m >= 0 && int(m) < p.Members() }
