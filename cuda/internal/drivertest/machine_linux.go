// Package drivertest stands in for the CUDA driver and NCCL on a machine of several
// GPUs. It runs no kernel. It refuses the calls that the real ones would refuse, and
// those that ranks sharing one GPU would get away with.
package drivertest

import (
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"tsbench/cuda/internal/driver"
)

const (
	refused     driver.Result = 1
	outOfMemory driver.Result = 2
)

// Machine is some GPUs, and the processes that use them.
type Machine struct {
	Major int32 // of its GPUs' compute capability; 0 is 9
	NCCL  NCCL
	// Peers reports whether one GPU may be given access to another.
	Peers func(from, to int) bool
	// MaxPeers is how many peers one context may enable. 0 is no limit, as on an NVSwitch.
	MaxPeers int
	// MaxImportBytes is the largest allocation that IPC can open. 0 is no limit, and 1 is
	// how processes in separate containers fare.
	MaxImportBytes int64
	// LibraryBytes is the GPU memory that each communicator and cuBLASLt handle takes.
	LibraryBytes int64
	// Touches lists the memory that a launch uses. read returns what was copied to a place.
	Touches func(l Launch, read func(driver.Pointer) []byte) []Range

	mu       sync.Mutex
	last     uintptr // of the handles and addresses given out
	objects  map[uintptr]*object
	regions  []*region
	cliques  map[uint64]*clique // by NCCL's id
	crowded  map[int]int64      // the bytes that another program holds, by GPU
	faults   []string
	launches int
}

// Process is one process's view of a machine.
type Process struct {
	*Machine
	visible  []int // GPUs, by the process's own numbers
	contexts map[int]*context
	threads  map[int]*thread
}

type context struct {
	handle  driver.Context
	process *Process
	gpu     int
	peers   []int // the GPUs that it has been given access to
}

type thread struct {
	context *context
	capture *object // the graph being captured
}

// object is whatever has a handle and belongs to a context.
type object struct {
	kind    string
	context *context

	name     string  // of a function
	recorded bool    // of an event
	timed    bool    // of an event
	touches  []Range // of a graph
	module   uintptr // of a function
	comm     *communicator
}

// Process starts a process that sees some of the GPUs.
func (m *Machine) Process(visible ...int) *Process {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.objects == nil {
		m.objects, m.cliques, m.crowded = map[uintptr]*object{}, map[uint64]*clique{}, map[int]int64{}
	}
	return &Process{Machine: m, visible: visible, contexts: map[int]*context{}, threads: map[int]*thread{}}
}

// Faults lists the calls that were refused and, since every rank should have closed,
// whatever is still allocated.
func (m *Machine) Faults() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	faults := slices.Clone(m.faults)
	for _, o := range m.objects {
		faults = append(faults, fmt.Sprintf("leaked: a %s on GPU %d", o.kind, o.context.gpu))
	}
	for _, r := range m.regions {
		faults = append(faults, fmt.Sprintf("leaked: %s memory on GPU %d", r.kind, r.context.gpu))
	}
	for _, clique := range m.cliques {
		faults = append(faults, clique.faults()...)
	}
	slices.Sort(faults)
	return slices.Compact(faults)
}

// Launches counts the kernels launched or captured so far.
func (m *Machine) Launches() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.launches
}

// EnabledPeers counts the ordered pairs of GPUs that the process has enabled.
func (p *Process) EnabledPeers() (pairs int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.contexts {
		pairs += len(c.peers)
	}
	return pairs
}

type refusal string

// failIf ends the call in hand with a result for which the machine is to blame, not the
// caller. It is not among the Faults.
func failIf(holds bool, result driver.Result) {
	if holds {
		panic(result)
	}
}

// require refuses the call in hand unless a condition holds.
func require(holds bool, format string, args ...any) {
	if !holds {
		panic(refusal(fmt.Sprintf(format, args...)))
	}
}

// anywhere runs a call that needs no context.
func (p *Process) anywhere(name string, body func(*thread)) (result driver.Result) {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer func() {
		switch reason := recover().(type) {
		case nil:
		case driver.Result:
			result = reason
		case refusal:
			p.faults, result = append(p.faults, name+": "+string(reason)), refused
		default:
			panic(reason)
		}
	}()
	id := unix.Gettid()
	if p.threads[id] == nil {
		p.threads[id] = &thread{}
	}
	body(p.threads[id])
	return driver.Success
}

// call runs one that works on the thread's current context.
func (p *Process) call(name string, body func(*thread)) driver.Result {
	return p.anywhere(name, func(t *thread) {
		require(t.context != nil, "the thread has no context")
		body(t)
	})
}

// number is never the same twice, in any process, and has room for bytes after it.
func (m *Machine) number(bytes int64) uintptr {
	const apart, aboveHostMemory = 1 << 21, 1 << 60
	at := m.last + apart
	m.last = at + uintptr(bytes)/apart*apart + apart
	return aboveHostMemory + at
}

func create[H ~uintptr](t *thread, handle *H, o object) {
	p := t.context.process
	o.context, *handle = t.context, H(p.number(0))
	p.objects[uintptr(*handle)] = &o
}

// find returns an object of the thread's own context.
func find[H ~uintptr](t *thread, kind string, handle H) *object {
	o := t.context.process.objects[uintptr(handle)]
	require(o != nil && o.kind == kind, "there is no such %s", kind)
	require(o.context == t.context, "the %s is from another context", kind)
	return o
}

func destroyer[H ~uintptr](p *Process, kind string) func(H) driver.Result {
	return func(handle H) driver.Result {
		return p.call("destroying a "+kind, func(t *thread) {
			find(t, kind, handle)
			delete(p.objects, uintptr(handle))
			for h, o := range p.objects {
				if o.module == uintptr(handle) {
					delete(p.objects, h)
				}
			}
		})
	}
}

// Load has the signature of driver.Load.
func (p *Process) Load() (*driver.API, error) {
	api := &driver.API{}
	p.bindDevices(api)
	p.bindMemory(api)
	p.bindSharing(api)
	p.bindStreams(api)
	p.bindKernels(api)
	return api, nil
}
