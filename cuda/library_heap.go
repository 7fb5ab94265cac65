package cuda

import (
	"fmt"
	"slices"

	"github.com/docker/go-units"

	"tsbench/cuda/internal/driver"
	"tsbench/cuda/internal/nccl"
	"tsbench/internal/backend"
	"tsbench/internal/plan"
	"tsbench/internal/world"
)

// libraryHeap is a second heap, from ncclMemAlloc, for the programs whose buffers NCCL registers, and for
// the stand-in for nccl-tests. The first must stay ordinary memory: that is what the unregistered rows
// measure, and what legacy IPC can share.
//
// It has the first heap's layout. While a program in it is loaded, data is written to both
// heaps, and read from that of the program whose Run came last.
type libraryHeap struct {
	api   *nccl.API // that allocated it
	at    driver.Pointer
	bytes int64
	err   error // why it could not be allocated
}

// enterLibraryHeap moves a program to NCCL's heap, with the data that the first holds now.
// It is collective.
func (p *program) enterLibraryHeap(api *nccl.API) error {
	need := p.layout.Private.End()
	if err := p.growLibraryHeap(api, need); err != nil {
		return err
	}
	heap := p.libraryHeap
	if heap.err != nil {
		return heap.err
	}
	if need > heap.bytes {
		return fmt.Errorf("registered buffers need another %s for each rank, and %s was free",
			units.BytesSize(float64(need)), units.BytesSize(float64(heap.bytes)))
	}
	p.base, p.addresses.heaps = heap.at, make([]driver.Pointer, p.world.Size())
	p.addresses.heaps[p.world.Rank()] = heap.at
	for i, buffer := range p.plan.Buffers {
		if place := p.layout.Buffers[i]; buffer.Kind == plan.Data && place.Bytes > 0 {
			p.do(p.api.MemcpyAsync(heap.at.Plus(place.Offset), p.heap.Plus(place.Offset), place.Bytes, p.stream), "copying the data to NCCL's memory")
		}
	}
	return nil
}

// growLibraryHeap allocates the heap on first use. It takes less than the first heap's size where memory is
// short, so that the smaller cases can still run, and leaves room for communicators. A heap that failed or
// is too small is replaced once there is room, unless a loaded program is using it.
func (d *device) growLibraryHeap(api *nccl.API, need int64) error {
	const granule = 2 << 20
	if old := d.libraryHeap; old.api != nil && old.err == nil && need <= old.bytes || d.libraryHeapInUse() {
		return nil
	}
	free, err := world.Gather(d.world, d.Free())
	if err != nil {
		return err
	}
	heap := libraryHeap{api: api, bytes: max(granule, min(plan.RoundUp(d.heapBytes, granule), slices.Min(free)*3/4/granule*granule))}
	if d.libraryHeap.api != nil && heap.bytes < need {
		return nil
	}
	d.endRegistrations()
	d.freeLibraryHeap()
	heap.err = world.Agree(d.world, api.Check(api.Registration.MemAlloc(&heap.at, heap.bytes), "allocating memory from NCCL"))
	d.libraryHeap = heap
	return nil
}

func (d *device) libraryHeapInUse() bool {
	for p := range d.programs {
		if p.base != d.heap {
			return true
		}
	}
	return false
}

// freeLibraryHeap must follow the end of the communicators that registered it.
func (d *device) freeLibraryHeap() {
	if heap := d.libraryHeap; heap.at != 0 {
		d.keep(heap.api.Check(heap.api.Registration.MemFree(heap.at), "freeing NCCL's memory"))
	}
	d.libraryHeap = libraryHeap{}
}

// write fills or poisons a span in every heap that a loaded program uses.
func (d *device) write(mode patternMode, s backend.Span) {
	d.pattern(mode, s, d.address(s.Offset))
	if d.libraryHeapInUse() && s.End() <= d.libraryHeap.bytes {
		d.pattern(mode, s, d.libraryHeap.at.Plus(s.Offset))
	}
}

// result is where the last Run left what belongs at a heap offset.
func (d *device) result(offset int64) driver.Pointer {
	if p := d.ranLast; d.programs[p] && p.base != d.heap {
		return p.base.Plus(offset)
	}
	return d.address(offset)
}
