package nccllog

import (
	"path"
	"strings"
)

// A collective is a test program, and the traces that it leaves in a table.
type collective struct {
	name    string
	reduces bool
	rooted  bool
	splits  bool // count is one rank's part of size
	// noInPlaceCheck is set where the in-place half's check says N/A.
	noInPlaceCheck bool
	// factor is busbw over size/time. It is nil where that depends on the data.
	factor func(ranks float64) float64
}

func collectives() []collective {
	whole := func(float64) float64 { return 1 }
	others := func(w float64) float64 { return (w - 1) / w }
	return []collective{
		{name: "allgather", splits: true, factor: others},
		{name: "allreduce", reduces: true, factor: func(w float64) float64 { return 2 * others(w) }},
		{name: "alltoall", splits: true, noInPlaceCheck: true, factor: others},
		{name: "alltoallv", noInPlaceCheck: true},
		{name: "broadcast", rooted: true, factor: whole},
		{name: "gather", rooted: true, splits: true, factor: others},
		{name: "hypercube", splits: true, factor: others},
		{name: "reduce", reduces: true, rooted: true, factor: whole},
		{name: "reducescatter", reduces: true, splits: true, factor: others},
		{name: "scatter", rooted: true, splits: true, factor: others},
		{name: "sendrecv", noInPlaceCheck: true, factor: whole},
	}
}

// collectiveNamed accepts "AllReduce", "all-reduce" or "./all_reduce_perf_mpi".
func collectiveNamed(name string) (collective, bool) {
	name, _, _ = strings.Cut(strings.ToLower(path.Base(name)), "_perf")
	name = strings.NewReplacer("_", "", "-", "").Replace(name)
	for _, c := range collectives() {
		if c.name == name {
			return c, true
		}
	}
	return collective{}, false
}

func namesOf(list []collective) []string {
	out := make([]string, len(list))
	for i, c := range list {
		out[i] = c.name
	}
	return out
}
