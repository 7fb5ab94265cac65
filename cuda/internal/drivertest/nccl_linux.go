package drivertest

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"tsbench/cuda/internal/driver"
	"tsbench/cuda/internal/nccl"
)

// NCCL describes a machine's NCCL. The zero value is the newest, with everything working.
type NCCL struct {
	Version nccl.Version            // it decides which calls there are
	Builds  map[string]nccl.Version // the others, by path

	NullWindows bool // registering a window succeeds, and makes none
	NullHandles bool // so does registering a buffer
	NoMemory    bool // ncclMemAlloc fails
	AnyMemory   bool // a communicator that registers nothing may use ncclMemAlloc's memory too

	// Joined is told the settings of each communicator, by its rank 0.
	Joined func(nccl.Config)
}

// clique is the ranks that share one of NCCL's ids, and the calls that each made.
type clique struct {
	joined      []bool
	collectives [][]string
	unmatched   map[string]int // sends less receives, and signals less waits
}

// faults are the ways in which the real library would have hung.
func (c *clique) faults() (faults []string) {
	for rank, joined := range c.joined {
		if !joined || !slices.Equal(c.collectives[rank], c.collectives[0]) {
			faults = append(faults, fmt.Sprintf("NCCL: rank %d of %d did not make rank 0's calls", rank, len(c.joined)))
		}
	}
	for transfer, count := range c.unmatched {
		if count != 0 {
			faults = append(faults, "NCCL: one end is missing of "+transfer)
		}
	}
	return faults
}

// communicator is one rank's end of a clique.
type communicator struct {
	*clique
	rank               int
	config             nccl.Config
	algo, proto        string // from the environment, when it was made
	registered, window Range
	offered            bool // memory to register, which it may have passed over
}

// build is one NCCL in one process.
type build struct {
	*Process
	version   nccl.Version
	listening bool
	lines     []string
}

// LoadNCCL has the signature of nccl.Load.
func (p *Process) LoadNCCL(path string) (*nccl.API, error) {
	b := &build{Process: p, version: cmp.Or(p.NCCL.Version, 23203)}
	if path != "" {
		if b.version = p.NCCL.Builds[path]; b.version == 0 {
			return nil, errors.New(path + ": no such file")
		}
	}
	succeed := func() nccl.Result { return 0 }
	api := &nccl.API{Version: b.version, Core: nccl.Core{
		GetErrorString: func(nccl.Result) string { return "refused" }, GetLastError: func(nccl.Comm) string { return "" },
		GroupStart: succeed, GroupEnd: succeed, CommInitRank: b.join,
		CommGetAsyncError: func(nccl.Comm, *nccl.Result) nccl.Result { return 0 },
		CommAbort: func(c nccl.Comm) nccl.Result {
			p.call("ncclCommAbort", func(t *thread) {
				require(find(t, "communicator", c).comm.registered == Range{}, "memory is still registered, which can crash NCCL")
			})
			return nccl.Result(destroyer[nccl.Comm](p, "communicator")(c))
		},
		GetUniqueID: func(id *nccl.ID) nccl.Result {
			return nccl.Result(p.anywhere("ncclGetUniqueId", func(*thread) {
				id.Words[0] = uint64(p.number(0))
				p.cliques[id.Words[0]] = &clique{unmatched: map[string]int{}}
			}))
		},
	}}
	b.bindCollectives(api)
	b.bindPairwise(api)
	b.bindMemory(api)
	api.Log = b
	for since, remove := range map[nccl.Version]func(){
		21900: func() { api.Registration = nil }, 22400: func() { api.Log = nil }, 22700: func() { api.Windows = nil },
		22800: func() { api.Exchanges = nil }, 22900: func() { api.OneSided = nil }, 23200: func() { api.Configured = nil },
	} {
		if b.version < since {
			remove()
		}
	}
	return api, nil
}

func (b *build) join(handle *nccl.Comm, size int32, id nccl.ID, rank int32, config *nccl.Config) nccl.Result {
	return nccl.Result(b.call("ncclCommInitRank", func(t *thread) {
		c := b.cliques[id.Words[0]]
		require(c != nil, "nobody made the id")
		if c.joined == nil {
			c.joined, c.collectives = make([]bool, size), make([][]string, size)
		}
		require(int(size) == len(c.joined) && rank >= 0 && rank < size && !c.joined[rank], "rank %d of %d has no place", rank, size)
		require(config.TrafficClass == nccl.Unset && !slices.Contains(config.Rest[:], 0), "the config sets a field to 0 by leaving it out")
		require(config.MinCTAs <= config.MaxCTAs, "minCTAs is above maxCTAs")
		if c.joined[rank] = true; rank == 0 && b.NCCL.Joined != nil {
			b.NCCL.Joined(*config)
		}
		create(t, handle, object{kind: "communicator", comm: &communicator{clique: c, rank: int(rank), config: *config,
			algo: strings.ToUpper(os.Getenv("NCCL_ALGO")), proto: strings.ToUpper(os.Getenv("NCCL_PROTO"))}})
	}))
}

// fromNCCL is the kind of region that ncclMemAlloc makes.
const fromNCCL = "NCCL's"

func (b *build) bindMemory(api *nccl.API) {
	register := func(name string, c nccl.Comm, memory Range, record func(*communicator)) nccl.Result {
		return nccl.Result(b.call(name, func(t *thread) {
			require(b.reach(t, memory).kind == fromNCCL && memory.At%4096 == 0, "the memory is not from ncclMemAlloc")
			comm := find(t, "communicator", c).comm
			require(!comm.offered, "the memory is registered twice")
			comm.offered = true
			comm.collectives[comm.rank] = append(comm.collectives[comm.rank], fmt.Sprint(name, memory.Bytes))
			record(comm)
		}))
	}
	deregister := func(c nccl.Comm, at driver.Pointer) nccl.Result {
		return nccl.Result(b.call("deregistering memory", func(t *thread) {
			comm := find(t, "communicator", c).comm
			require(comm.registered.At == at, "it is not registered")
			comm.registered, comm.window = Range{}, Range{}
		}))
	}
	api.Registration = &nccl.Registration{
		CommDeregister: func(c nccl.Comm, handle uintptr) nccl.Result { return deregister(c, driver.Pointer(handle)) },
		MemAlloc: func(at *driver.Pointer, bytes int64) nccl.Result {
			if b.NCCL.NoMemory {
				return 1
			}
			return nccl.Result(b.call("ncclMemAlloc", func(t *thread) { *at = b.add(t, fromNCCL, driver.Pointer(b.number(bytes)), bytes).At }))
		},
		MemFree: func(at driver.Pointer) nccl.Result {
			return nccl.Result(b.call("ncclMemFree", func(*thread) {
				for _, o := range b.objects {
					require(o.comm == nil || o.comm.registered.At != at, "the memory is still registered")
				}
				b.remove(fromNCCL, func(r *region) bool { return r.At == at })
			}))
		},
		CommRegister: func(c nccl.Comm, at driver.Pointer, bytes int64, handle *uintptr) nccl.Result {
			return register("ncclCommRegister", c, Range{at, bytes}, func(comm *communicator) {
				if !b.NCCL.NullHandles {
					comm.registered, *handle = Range{at, bytes}, uintptr(at)
				}
			})
		},
	}
	api.Windows = &nccl.Windows{Register: func(c nccl.Comm, at driver.Pointer, bytes int64, w *nccl.Window, flags int32) nccl.Result {
		return register("ncclCommWindowRegister", c, Range{at, bytes}, func(comm *communicator) {
			require(flags == nccl.SymmetricWindow, "the window is not symmetric")
			if !b.NCCL.NullWindows {
				comm.registered, comm.window, *w = Range{at, bytes}, Range{at, bytes}, nccl.Window(at)
			}
		})
	}}
	api.Windows.Deregister = func(c nccl.Comm, w nccl.Window) nccl.Result { return deregister(c, driver.Pointer(w)) }
}

func (b *build) Listen() {
	b.anywhere("listening to NCCL", func(*thread) { b.listening, b.lines = true, nil })
}

func (b *build) Heard() (choices []nccl.Choice) {
	b.anywhere("listening to NCCL", func(*thread) {
		b.listening = false
		for _, line := range b.lines {
			choice, ok := nccl.ParseChoice(line)
			require(ok, "%q was not understood", line)
			choices = append(choices, choice)
		}
	})
	return choices
}

func (*build) Flush() {}
