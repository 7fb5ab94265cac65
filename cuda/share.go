package cuda

import (
	"fmt"
	"slices"
	"unsafe"

	"tsbench/cuda/internal/driver"
	"tsbench/internal/plan"
	"tsbench/internal/world"
)

// exportBytes is the block that the driver exports. Smaller allocations would share one.
const exportBytes = 2 << 20

// allocateShared returns GPU memory that share may be given.
func (d *device) allocateShared(bytes int64) driver.Pointer {
	if d.backend.job != nil {
		bytes = plan.RoundUp(bytes, exportBytes)
	}
	return d.allocate(bytes)
}

// share returns every rank's allocation, as this rank addresses it. Those of other
// processes are 0 unless they are its peers'. It is collective.
func (d *device) share(own driver.Pointer) []driver.Pointer {
	const remedy = "a node's processes must be one user's, in one container or with --ipc=host --pid=host"
	var mine struct {
		At     driver.Pointer
		Handle *driver.IPCHandle `json:",omitempty"`
	}
	imports := func(rank plan.Rank) bool { return d.noPeers == nil && !d.backend.holds(rank) }
	if mine.At = own; slices.ContainsFunc(d.peers, imports) && d.err == nil {
		if handle := new(driver.IPCHandle); d.do(d.api.IPCGetMemHandle(handle, own), "exporting GPU memory") {
			mine.Handle = handle
		}
	}
	offers, err := world.Gather(d.world, mine)
	d.keep(err)
	all := make([]driver.Pointer, d.world.Size())
	for i, offer := range offers {
		switch rank := plan.Rank(i); {
		case d.backend.holds(rank):
			all[rank] = offer.At
		case offer.Handle != nil && d.err == nil && slices.Contains(d.peers, rank): // a rank without one reports its own failure
			var result driver.Result
			if all[rank], result = d.gpu.imports.open(d.api, *offer.Handle); !d.do(result, fmt.Sprintf("opening rank %d's GPU memory", rank)) {
				d.err = fmt.Errorf("%w; %s", d.err, remedy)
			}
		}
	}
	return all
}

// unshare closes what share opened. Owners may free once every rank has done so.
func (d *device) unshare(all []driver.Pointer) {
	for rank, memory := range all {
		if memory != 0 && !d.backend.holds(plan.Rank(rank)) {
			d.do(d.gpu.imports.close(d.api, memory), "closing a peer's GPU memory")
		}
	}
	clear(all)
}

// pinned is zeroed host memory of every rank on the node, which each of its GPUs reaches.
type pinned struct {
	at []driver.Pointer // by rank

	allocated unsafe.Pointer // this rank's, where ranks are threads
	shared    world.Shared   // everyone's, where they are processes
}

// pin puts each rank's part on its GPU's NUMA node. It is collective, and the caller must
// agree on d's error before using the memory.
func (d *device) pin(bytes int64) *pinned {
	p := &pinned{at: make([]driver.Pointer, d.world.Size())}
	if d.backend.job == nil {
		d.gpu.nearCPUs().Run(func() {
			if d.do(d.api.MemHostAlloc(&p.allocated, bytes, driver.PortableAndMapped), "allocating pinned host memory") {
				clear(unsafe.Slice((*byte)(p.allocated), bytes))
			}
		})
		p.at = d.share(driver.Pointer(uintptr(p.allocated)))
		return p
	}
	var err error
	p.shared, err = world.Share(d.world, bytes, d.neighbours)
	if d.keep(err); err == nil {
		// A page lies where it is first touched, so its owner goes before anyone pins it.
		d.gpu.nearCPUs().Run(func() { clear(p.shared[d.world.Rank()]) })
		d.keep(world.Barrier(d.world))
	}
	for rank, part := range p.shared {
		if part == nil || d.err != nil {
			continue
		}
		start := unsafe.Pointer(&part[0])
		if d.do(d.api.MemHostRegister(start, int64(len(part)), driver.PortableAndMapped), "pinning shared host memory") {
			d.do(d.api.MemHostGetDevicePointer(&p.at[rank], start, 0), "mapping shared host memory")
		}
	}
	return p
}

func (d *device) unpin(p *pinned) {
	if p == nil {
		return
	}
	if p.allocated != nil {
		d.do(d.api.MemFreeHost(p.allocated), "freeing pinned host memory")
	}
	for rank, part := range p.shared {
		if p.at[rank] != 0 {
			d.do(d.api.MemHostUnregister(unsafe.Pointer(&part[0])), "unpinning shared host memory")
		}
	}
	p.shared.Close()
}

// address is where a heap offset lies. The guards of a program's host buffers are in host memory.
func (d *device) address(offset int64) driver.Pointer {
	for p := range d.programs {
		if host := p.layout.Host; p.staging != nil && offset >= host.Offset && offset < host.End() {
			return p.staging.at[d.world.Rank()].Plus(offset - host.Offset)
		}
	}
	return d.heap.Plus(offset)
}
