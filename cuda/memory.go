package cuda

import (
	"fmt"

	"github.com/docker/go-units"

	"tsbench/cuda/internal/driver"
	"tsbench/internal/plan"
)

// Free keeps some memory back for graphs, and for NCCL's buffers.
func (d *device) Free() int64 {
	const keptForEachRank = 1 << 30
	var free, total int64
	d.do(d.api.MemGetInfo(&free, &total), "reading the free memory")
	each := free / int64(d.backend.sharing)
	return each - min(keptForEachRank, each/4)
}

// agreeOnRoomForLibrary keeps a program from capturing NCCL's calls while any rank's GPU is full. NCCL makes
// a stream for each such call, and driver 580 can crash in cuStreamCreate once that has run out of memory.
func (p *program) agreeOnRoomForLibrary() error {
	const neededBytes = 32 << 20
	if !p.library {
		return nil
	}
	var free, total int64
	if p.do(p.api.MemGetInfo(&free, &total), "reading the free memory") && free < neededBytes {
		p.keep(fmt.Errorf("the GPU is out of memory: NCCL's calls need %s, and %s is free; another program may be using the GPU",
			units.BytesSize(neededBytes), units.BytesSize(float64(free))))
	}
	return p.agreeToRetry()
}

func (d *device) Reserve(bytes int64) error {
	d.endRegistrations()
	d.unshare(d.heaps)
	if err := d.agree(); err != nil { // so that no process has the old heap open
		return err
	}
	d.free(d.heap)
	d.freeLibraryHeap()
	d.heap, d.heapBytes = 0, bytes
	if err := d.agree(); err != nil { // so that every rank's old heap has gone
		return err
	}
	d.heap = d.allocateShared(max(bytes, plan.GuardBytes))
	if err := d.agreeToRetry(); err != nil {
		return err
	}
	d.heaps = d.share(d.heap)
	if err := d.agreeToRetry(); err != nil { // a link may have no room to map so much
		return d.AvoidPeers(err)
	}
	return nil
}

// Preload makes a program's communicators and starts cuBLASLt for it. A failure of either
// comes up again when the program is loaded.
func (d *device) Preload(source *plan.Program) error {
	group, needs := d.opts.Group, source.Needs()
	p := &program{device: d, library: needs.Library || needs.Rails,
		addresses: addresses{plan: source, group: group, member: group.Member(d.world.Rank())}}
	if source.Library.Mode == plan.Unregistered { // the others need a heap to register
		_ = p.joinLibrary()
	}
	if needs.CuBLAS {
		p.loadLibraryGemm(plan.Gemm{})
	}
	d.err = nil
	return d.agree()
}

func (d *device) allocate(bytes int64) (p driver.Pointer) {
	d.do(d.api.MemAlloc(&p, bytes), "allocating GPU memory")
	return p
}

func (d *device) free(memory driver.Pointer) {
	if memory != 0 {
		d.do(d.api.MemFree(memory), "freeing GPU memory")
	}
}

func (d *device) zero(memory driver.Pointer, bytes int64) {
	if d.err == nil && bytes > 0 {
		d.do(d.api.MemsetAsync(memory, 0, bytes, d.stream), "clearing GPU memory")
	}
}

// uploaded returns new GPU memory that holds bytes.
func (d *device) uploaded(bytes []byte) driver.Pointer {
	memory := d.allocate(int64(len(bytes)))
	if d.err == nil {
		d.do(d.api.MemcpyHtoDAsync(memory, bytes, int64(len(bytes)), d.stream), "copying to the GPU")
	}
	return memory
}

// download needs an empty queue, since a copy to Go's memory blocks.
func (d *device) download(dst []byte, src driver.Pointer) {
	if d.err == nil && d.do(d.api.MemcpyDtoHAsync(dst, src, int64(len(dst)), d.stream), "copying from the GPU") {
		d.keep(d.await())
	}
}

func (d *device) Read(offset int64, dst []byte) error {
	d.download(dst, d.result(offset))
	return d.err
}
