package ops

import (
	"slices"

	"tsbench/internal/plan"
)

// linkCTAs keep enough bytes in flight for PCIe 5.0. More would only poll more flags across it.
const linkCTAs = 16

// hostEngine returns the engine by which a collective's algorithm runs without peer access, if it can.
func (o *Op) hostEngine(name string) (plan.Engine, bool) {
	engine, ok := map[string]plan.Engine{o.storingName(): plan.SM, "tma": plan.TMA, "ce": plan.CE, "ll": plan.Packets}[name]
	return engine, ok && o.routes != nil
}

// storingName names the algorithm that sends by stores.
func (o *Op) storingName() string {
	if slices.ContainsFunc(o.algorithms, func(a Algorithm) bool { return a.Name == "push" }) {
		return "push"
	}
	return "two-shot"
}

// hostForm is one of the ways to run a collective through host memory. Which is fastest depends on how
// the link's two directions affect each other, and on how long a copy idles the engine, so a run times them.
type hostForm struct {
	name       string
	twoStreams bool // a kernel sends while another receives
	paced      bool // sends stay just ahead of receives
	coarseness int  // the copy engine makes about 2^coarseness times fewer copies than usual
}

// hostVariants returns an algorithm in each form that is worth timing.
func (b builder) hostVariants(a Algorithm, engine plan.Engine) (variants []Algorithm) {
	const (
		minBytes     = 4 << 20   // below it, a second launch costs more than it can save
		maxFineBytes = 256 << 20 // above it, the usual form nearly fills the driver's queue with copies
	)
	forms := []hostForm{{}, {name: "two-streams", twoStreams: true}, {name: "two-streams paced", twoStreams: true, paced: true}}
	switch {
	case b.Bytes < minBytes || engine == plan.Packets || b.Slices < 2:
		return one(a)
	case engine == plan.CE:
		forms = []hostForm{{}, {name: "paced", paced: true}}
		if b.Bytes <= maxFineBytes {
			finest := hostForm{name: "finer", coarseness: -2}
			if b.Members > 2 { // unpaced, it was a sixth slower with 4 members on one GPU
				finest.name, finest.paced = "finer paced", true
			}
			forms = append(forms, hostForm{name: "fine paced", coarseness: -1, paced: true}, finest)
		}
		if b.Bytes >= 4*minBytes {
			forms = append(forms, hostForm{name: "coarse", coarseness: 1})
		}
	}
	for _, a.form = range forms {
		variants = append(variants, a)
	}
	return variants
}

// hostCollectives lists what serial may use without peer access, the most likely first.
func (b builder) hostCollectives(op *Op, c Case) (algorithms []Algorithm) {
	names := []string{"ce", op.storingName()}
	switch {
	case c.Bytes <= 32<<10:
		names = []string{"ll"}
	case c.Bytes <= 8<<20:
		names = names[1:]
	}
	for _, name := range names {
		algorithm, _ := op.Algorithm(name)
		algorithms = append(algorithms, op.Variants(algorithm, c, b.Target, Tuning{})...)
	}
	return algorithms
}

func reducingTMA() Algorithm {
	return Algorithm{Name: "tma", Summary: "bulk copies through pinned host memory, and a kernel for the sums (sm_90 and later)",
		UsesSMs: true, Reach: HostMemory, build: func(b builder) (*plan.Program, error) {
			b.NoPeers = true
			return b.routedViaHost(plan.TMA, hostForm{})
		}}
}

// phases returns the operation's routes in the order that they must run. A reduction that several
// members get is split in two: each reduces one share, and then sends it to the others.
func (b builder) phases() [][]route {
	var first, second []route
	for _, r := range b.routes() {
		if len(r.src) == 1 || len(r.dst) == 1 {
			first = append(first, r)
			continue
		}
		for m := range members(b.Members) {
			share := b.share(m)
			own := one(r.dst[m].Plus(share.Offset))
			first = append(first, route{shifted(r.src, share.Offset), own, share.Bytes})
			second = append(second, route{own, shifted(r.dst, share.Offset), share.Bytes})
		}
	}
	return slices.DeleteFunc([][]route{trimmed(first), trimmed(second)}, func(routes []route) bool { return len(routes) == 0 })
}

// HostBytes is the minimum that a group's GPUs must write to host memory and read from it, where
// they share nothing else. Both are 0 for an operation that is not a collective.
func (o *Op) HostBytes(c Case) (written, read int64) {
	if o.routes == nil {
		return 0, 0
	}
	for _, r := range slices.Concat(builder{op: o, Case: c}.phases()...) {
		for _, src := range r.src {
			if readers := int64(len(remote(r.dst, src.Member))); readers > 0 {
				written, read = written+r.bytes, read+readers*r.bytes
			}
		}
	}
	return written, read
}

// remote returns the places that are not m's.
func remote(refs []plan.Ref, m plan.Member) []plan.Ref {
	return slices.DeleteFunc(slices.Clone(refs), func(ref plan.Ref) bool { return ref.Member == m })
}
