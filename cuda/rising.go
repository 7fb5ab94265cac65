package cuda

import (
	"sync/atomic"
	"unsafe"

	"tsbench/cuda/internal/driver"
	"tsbench/internal/plan"
)

// maxBacklog keeps a stream well under the driver's limit of about 1,000 pending operations. A
// launch that blocks there could hold up the rank that the stream is waiting for.
const maxBacklog = 512

// risingSignal writes from the stream what a kernel's signal would. The write follows the stream's
// earlier copies, with a fence at system scope.
func (p *program) risingSignal(step plan.Signal) func(driver.Stream) {
	var ops []driver.MemOp
	for _, to := range step.To {
		ops = append(ops, driver.MemOp{Operation: driver.WriteValue64, Address: p.flag(step.Flag, to, p.member)})
	}
	return p.risingOps(ops, step.Value)
}

func (p *program) risingWait(step plan.Wait) func(driver.Stream) {
	var ops []driver.MemOp
	flush := uint32(driver.WaitFlush * p.gpu.attribute(p.api, driver.FlushRemoteWrites))
	for word := range p.awaitedWords(step) {
		ops = append(ops, driver.MemOp{Operation: driver.WaitValue64, Address: word, Flags: flush})
	}
	return p.risingOps(ops, step.Value)
}

// rising puts the number of the call above the value, as kernels/interpreter.cuh does.
func (p *program) rising(value plan.Counter) uint64 { return p.calls<<32 | uint64(value.Base) }

func callOf(rising uint64) uint64 { return rising >> 32 }

func (p *program) risingOps(ops []driver.MemOp, value plan.Counter) func(driver.Stream) {
	return func(stream driver.Stream) {
		for i := range ops {
			ops[i].Value = p.rising(value)
		}
		p.do(p.api.StreamBatchMemOp(stream, uint32(len(ops)), ops, 0), "queuing a stream signal")
	}
}

// limitBacklog waits for earlier calls before another is queued, if they are many. Every rank has
// queued those calls or soon will, so the wait ends.
func (p *program) limitBacklog() {
	if p.staging == nil && len(p.plan.Lanes[p.member]) < 3 {
		return
	}
	if p.backlog > maxBacklog {
		p.keep(p.await())
		p.backlog = 0
	}
	p.backlog += len(p.actions)
}

// releaseHostWaits ends the streams' waits for flags in host memory. It needs no GPU queue, since
// every one of them may be held up.
func (p *program) releaseHostWaits() {
	if p.staging == nil {
		return
	}
	own := p.staging.allocated
	if p.staging.shared != nil {
		own = unsafe.Pointer(unsafe.SliceData(p.staging.shared[p.world.Rank()]))
	}
	for at := int64(0); own != nil && at < p.layout.Flags.Bytes; at += plan.FlagBytes {
		(*atomic.Uint64)(unsafe.Add(own, p.layout.Flags.Offset-p.layout.Host.Offset+at)).Store(1 << 62)
	}
}
