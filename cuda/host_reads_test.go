package cuda

import (
	"bytes"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"tsbench/cuda/internal/driver"
	"tsbench/internal/backend"
	"tsbench/internal/elem"
	"tsbench/internal/plan"
	"tsbench/internal/world"
	"tsbench/ops"
)

// A GPU's caches do not see the CPU's writes. So in these tests the CPU overwrites what rank 0 has sent to
// host memory, and only then passes on its flag. Bytes that rank 1 gets from the CPU have crossed the link.
const sentBytes, sentByte, cpuByte = 256 << 10, 0x3C, 0xA5

// relay is a plan whose rank 1 waits for a flag that only the CPU sets.
type relay struct {
	*plan.Program
	sent, relayed plan.Flag
	ctas          int
}

// throughTheCPU diverts rank 1's first wait for rank 0.
func throughTheCPU(t *testing.T, p *plan.Program) relay {
	for _, stream := range p.Lanes[1] {
		for i, step := range stream.Steps {
			if wait, ok := step.(plan.Wait); ok && slices.Contains(wait.From, 0) {
				r := relay{Program: p, sent: wait.Flag, relayed: plan.Flag(p.Flags), ctas: stream.Slices}
				wait.Flag = r.relayed
				stream.Steps[i], p.Flags = wait, p.Flags+1
				return r
			}
		}
	}
	t.Fatal("rank 1 never waits for rank 0")
	return relay{}
}

// hostMemory is the rank's own part of the heap's end.
func hostMemory(p *program, offset int64) unsafe.Pointer {
	return unsafe.Add(p.staging.allocated, offset-p.layout.Host.Offset)
}

// interfere is the CPU's part, on both ranks.
func (r relay) interfere(p *program) {
	eachWord := func(do func(sent, relayed *atomic.Uint64)) {
		for cta := 0; cta < r.ctas && p.member == 1; cta++ {
			do((*atomic.Uint64)(hostMemory(p, p.layout.Flag(r.sent, cta, 0))), (*atomic.Uint64)(hostMemory(p, p.layout.Flag(r.relayed, cta, 0))))
		}
		p.keep(world.Barrier(p.world))
	}
	eachWord(func(sent, _ *atomic.Uint64) {
		for sent.Load() == 0 && !p.opts.Pulse.Expired() {
			time.Sleep(pollInterval)
		}
	})
	for id, buffer := range p.layout.Buffers {
		if p.member == 0 && r.InHost(plan.BufferID(id)) {
			copy(unsafe.Slice((*byte)(hostMemory(p, buffer.Offset)), buffer.Bytes), bytes.Repeat([]byte{cpuByte}, sentBytes))
		}
	}
	if p.keep(world.Barrier(p.world)); p.member == 1 && p.api.StreamQuery(p.stream) != driver.NotReady {
		p.keep(errors.New("rank 1 had finished before the CPU overwrote its bytes"))
	}
	eachWord(func(sent, relayed *atomic.Uint64) { relayed.Store(sent.Load()) })
}

// cachedBytes makes one call, and counts the bytes of rank 1's output that are rank 0's. The rest must be the CPU's.
func (r relay) cachedBytes(t *testing.T, b *Backend) int {
	layout, output := plan.Arrange(r.Program, 0), make([]byte, sentBytes)
	onEachRank(t, b, layout.Private.End(), func(d *device) error {
		d.zero(d.heap, layout.Private.Offset)
		d.do(d.api.MemsetAsync(d.heap.Plus(layout.Buffers[0].Offset), sentByte, layout.Buffers[0].Bytes, d.stream), "filling the input")
		loaded, err := d.Load(r.Program, layout, backend.ClockHost) // whose streams write their flags
		if err != nil {
			return err
		}
		loaded.Run(1)
		r.interfere(loaded.(*program))
		if err := d.agree(); err != nil || d.world.Rank() == 0 {
			return err
		}
		return d.Read(layout.Buffers[1].Offset, output)
	})
	cached := bytes.Count(output, []byte{sentByte})
	if lost := sentBytes - cached - bytes.Count(output, []byte{cpuByte}); lost > 0 {
		t.Fatalf("%d bytes came from neither rank 0 nor the CPU", lost)
	}
	return cached
}

func TestAReceiverReadsHostMemoryAndNotTheSendersCache(t *testing.T) {
	b, op := onGPUs(t, Config{Ranks: 2, Devices: []int{0}}), ops.Find("scatter")
	for _, name := range []string{"push", "tma", "ce"} {
		t.Run(name, func(t *testing.T) {
			algorithm, err := op.Algorithm(name)
			if err != nil {
				t.Fatal(err)
			}
			c := ops.Case{Type: elem.Uint8, Members: 2, Bytes: 2 * sentBytes}
			p, err := op.Plan(algorithm, c, ops.Target{Slices: b.Info().Slices, NoPeers: true, SharedGPU: true}, ops.Tuning{})
			if err != nil {
				t.Fatal(err)
			}
			if err := b.Supports(p.Needs()); err != nil {
				t.Skip(err)
			}
			if cached := throughTheCPU(t, p).cachedBytes(t, b); cached > 0 {
				t.Errorf("%d of %d bytes did not cross the link", cached, sentBytes)
			}
		})
	}
}

// This shows that the test above can fail. Rank 1 takes its bytes from rank 0's GPU memory.
func TestAReadThatAvoidsTheLinkIsCaught(t *testing.T) {
	const ctas = 16
	b, input, once := onGPUs(t, Config{Ranks: 2, Devices: []int{0}}), []plan.Ref{{}}, plan.Counter{Base: 1}
	send := plan.Move{Src: input, Dst: []plan.Ref{{Buffer: 2}}, Bytes: sentBytes, Tile: sentBytes / ctas}
	read := plan.Move{Src: input, Dst: []plan.Ref{{Buffer: 1, Member: 1}}, Bytes: sentBytes, Tile: sentBytes / ctas}
	r := throughTheCPU(t, &plan.Program{Type: elem.Uint8, Flags: 1,
		Buffers: []plan.Buffer{{Bytes: sentBytes}, {Bytes: sentBytes}, {Kind: plan.Host, Bytes: sentBytes}},
		Lanes: [][]plan.Stream{
			{{Slices: ctas, Steps: []plan.Step{send, plan.Signal{To: []plan.Member{1}, Value: once}}}},
			{{Slices: ctas, Steps: []plan.Step{plan.Wait{From: []plan.Member{0}, Value: once}, read}}}}})
	if cached := r.cachedBytes(t, b); cached != sentBytes {
		t.Errorf("%d of %d bytes were found to have avoided the link", cached, sentBytes)
	}
}
