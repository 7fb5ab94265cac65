package drivertest

import (
	"slices"
	"unsafe"

	"tsbench/cuda/internal/driver"
)

// Range is a stretch of memory as a GPU addresses it.
type Range struct {
	At    driver.Pointer
	Bytes int64
}

// The kinds of region.
const (
	onGPU      = "GPU"
	imported   = "imported"
	pinned     = "pinned"
	registered = "registered"
)

type region struct {
	Range
	kind    string
	context *context
	host    unsafe.Pointer // of pinned or registered memory

	origin    *region // of an import
	importers int
	written   map[driver.Pointer][]byte // by copies and stream writes, at their own offsets
}

func (p *Process) add(t *thread, kind string, at driver.Pointer, bytes int64) *region {
	require(bytes > 0 && bytes <= memoryBytes, "%d bytes cannot be allocated", bytes)
	r := &region{Range: Range{at, bytes}, kind: kind, context: t.context, written: map[driver.Pointer][]byte{}}
	p.regions = append(p.regions, r)
	return r
}

// free is the memory that no process has taken on a GPU.
func (m *Machine) free(gpu int) int64 {
	free := memoryBytes - m.crowded[gpu]
	for _, r := range m.regions {
		if r.kind == onGPU && r.context.gpu == gpu {
			free -= r.Bytes
		}
	}
	for _, o := range m.objects {
		if o.context.gpu == gpu && (o.kind == "communicator" || o.kind == "cuBLASLt handle") {
			free -= m.LibraryBytes
		}
	}
	return free
}

// Crowd has another program take all but left bytes of a GPU's free memory, until leave is called.
func (m *Machine) Crowd(gpu int, left int64) (leave func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.crowded[gpu] += m.free(gpu) - left
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.crowded, gpu)
	}
}

// remove takes away the one region of this process that matches.
func (p *Process) remove(kind string, matches func(*region) bool) *region {
	i := slices.IndexFunc(p.regions, func(r *region) bool { return r.kind == kind && r.context.process == p && matches(r) })
	require(i >= 0, "no %s memory starts there", kind)
	r := p.regions[i]
	require(r.importers == 0, "another process still has the memory open")
	p.regions = slices.Delete(p.regions, i, i+1)
	return r
}

// reach returns the region that holds a range, if the thread's GPU can use it.
func (p *Process) reach(t *thread, want Range) *region {
	for _, r := range p.regions {
		if r.context.process != p || want.At < r.At || want.At.Plus(want.Bytes) > r.At.Plus(r.Bytes) {
			continue
		}
		require(r.context == t.context || r.host != nil || r.kind == onGPU && slices.Contains(t.context.peers, r.context.gpu),
			"GPU %d cannot reach memory on GPU %d", t.context.gpu, r.context.gpu)
		return r
	}
	panic(refusal("the process has no memory at an address that it uses"))
}

// touch checks ranges now and, in a graph, at every launch.
func (p *Process) touch(t *thread, s driver.Stream, ranges ...Range) {
	find(t, "stream", s)
	for _, r := range ranges {
		p.reach(t, r)
	}
	if t.capture != nil {
		t.capture.touches = append(t.capture.touches, ranges...)
	}
}

func (p *Process) contents(t *thread, at driver.Pointer) (written map[driver.Pointer][]byte, offset driver.Pointer) {
	r := p.reach(t, Range{at, 1})
	if r.origin != nil {
		return r.origin.written, at - r.At
	}
	return r.written, at - r.At
}

func (p *Process) store(t *thread, at driver.Pointer, data []byte) {
	written, offset := p.contents(t, at)
	written[offset] = slices.Clone(data)
}

func (p *Process) fetch(t *thread, at driver.Pointer) []byte {
	written, offset := p.contents(t, at)
	return written[offset]
}

func (p *Process) bindMemory(api *driver.API) {
	api.MemGetInfo = func(free, total *int64) driver.Result {
		return p.call("cuMemGetInfo", func(t *thread) { *free, *total = p.free(t.context.gpu), memoryBytes })
	}
	api.MemAlloc = func(at *driver.Pointer, bytes int64) driver.Result {
		return p.call("cuMemAlloc", func(t *thread) {
			failIf(bytes > p.free(t.context.gpu), outOfMemory)
			*at = p.add(t, onGPU, driver.Pointer(p.number(bytes)), bytes).At
		})
	}
	api.MemFree = func(at driver.Pointer) driver.Result {
		return p.call("cuMemFree", func(*thread) { p.remove(onGPU, func(r *region) bool { return r.At == at }) })
	}
	api.MemHostAlloc = func(host *unsafe.Pointer, bytes int64, flags uint32) driver.Result {
		return p.call("cuMemHostAlloc", func(t *thread) {
			require(flags == driver.PortableAndMapped, "other GPUs could not reach the memory")
			*host = unsafe.Pointer(unsafe.SliceData(make([]uint64, bytes/8+1)))
			p.add(t, pinned, driver.Pointer(uintptr(*host)), bytes).host = *host
		})
	}
	api.MemFreeHost = func(host unsafe.Pointer) driver.Result {
		return p.call("cuMemFreeHost", func(*thread) { p.remove(pinned, func(r *region) bool { return r.host == host }) })
	}
	api.MemsetAsync = func(at driver.Pointer, _ uint8, bytes int64, s driver.Stream) driver.Result {
		return p.call("cuMemsetD8Async", func(t *thread) { p.touch(t, s, Range{at, bytes}) })
	}
	api.MemcpyAsync = func(dst, src driver.Pointer, bytes int64, s driver.Stream) driver.Result {
		// Without peer access the real call goes through the host, and times the wrong path.
		return p.call("cuMemcpyAsync", func(t *thread) { p.touch(t, s, Range{dst, bytes}, Range{src, bytes}) })
	}
	api.MemcpyHtoDAsync = func(dst driver.Pointer, src []byte, bytes int64, s driver.Stream) driver.Result {
		return p.call("cuMemcpyHtoDAsync", func(t *thread) {
			p.touch(t, s, Range{dst, bytes})
			p.store(t, dst, src[:bytes])
		})
	}
	api.MemcpyDtoHAsync = func(dst []byte, src driver.Pointer, bytes int64, s driver.Stream) driver.Result {
		return p.call("cuMemcpyDtoHAsync", func(t *thread) {
			p.touch(t, s, Range{src, bytes})
			clear(dst[:bytes])
			copy(dst[:bytes], p.fetch(t, src))
		})
	}
}

func (p *Process) bindSharing(api *driver.API) {
	api.MemHostRegister = func(host unsafe.Pointer, bytes int64, _ uint32) driver.Result {
		// Its address on a GPU need not be the host's, so here it never is.
		return p.call("cuMemHostRegister", func(t *thread) { p.add(t, registered, driver.Pointer(p.number(bytes)), bytes).host = host })
	}
	api.MemHostGetDevicePointer = func(at *driver.Pointer, host unsafe.Pointer, _ uint32) driver.Result {
		return p.call("cuMemHostGetDevicePointer", func(*thread) {
			i := slices.IndexFunc(p.regions, func(r *region) bool { return r.host == host && r.context.process == p })
			require(i >= 0, "the memory is not pinned")
			*at = p.regions[i].At
		})
	}
	api.MemHostUnregister = func(host unsafe.Pointer) driver.Result {
		return p.call("cuMemHostUnregister", func(*thread) { p.remove(registered, func(r *region) bool { return r.host == host }) })
	}
	api.IPCGetMemHandle = func(handle *driver.IPCHandle, at driver.Pointer) driver.Result {
		return p.call("cuIpcGetMemHandle", func(t *thread) {
			r := p.reach(t, Range{at, 1})
			require(r.kind == onGPU && r.At == at, "only the start of an allocation can be exported")
			handle.Words[7] = uint64(at)
		})
	}
	api.IPCOpenMemHandle = func(at *driver.Pointer, handle driver.IPCHandle, flags uint32) driver.Result {
		return p.call("cuIpcOpenMemHandle", func(t *thread) {
			i := slices.IndexFunc(p.regions, func(r *region) bool { return uint64(r.At) == handle.Words[7] })
			require(i >= 0 && p.regions[i].context.process != p, "the handle is not that of another process's memory")
			origin, own := p.regions[i], t.context.gpu
			gpu := origin.context.gpu
			require(gpu == own || flags == driver.LazyPeerAccess && slices.Contains(p.visible, gpu) && p.Peers(own, gpu),
				"GPU %d cannot reach memory on GPU %d", own, gpu)
			require(!slices.ContainsFunc(p.regions, func(r *region) bool { return r.origin == origin && r.context == t.context }), "the context has it open already")
			failIf(p.MaxImportBytes > 0 && origin.Bytes > p.MaxImportBytes, refused)
			r := p.add(t, imported, driver.Pointer(p.number(origin.Bytes)), origin.Bytes)
			r.origin, *at = origin, r.At
			origin.importers++
		})
	}
	api.IPCCloseMemHandle = func(at driver.Pointer) driver.Result {
		return p.call("cuIpcCloseMemHandle", func(*thread) {
			p.remove(imported, func(r *region) bool { return r.At == at }).origin.importers--
		})
	}
}
