package ops

import (
	"errors"
	"fmt"
	"slices"

	"tsbench/internal/plan"
)

// NCCL's other modes. Every operation that has NCCL, but for the one-sided ones, has these too.
const (
	NCCLRegistered = "nccl-reg"
	NCCLSymmetric  = "nccl-sym"
	NCCLCopyEngine = "nccl-ce"
	NCCLBest       = "nccl-best" // the fastest of the other four
)

// withModes follows NCCL, where it is among algorithms, with its other modes.
func withModes(algorithms []Algorithm) []Algorithm {
	i := slices.IndexFunc(algorithms, func(a Algorithm) bool { return a.Name == NCCL && a.settings.Mode == plan.Unregistered })
	if i < 0 {
		return slices.Clone(algorithms)
	}
	usual := algorithms[i]
	inMode := func(name string, mode plan.LibraryMode, summary string) Algorithm {
		a := usual
		a.Name, a.Summary, a.settings.Mode, a.UsesSMs = name, summary, mode, usual.UsesSMs && mode != plan.CopyEngine
		return a
	}
	registered := inMode(NCCLRegistered, plan.Registered, "NCCL on registered buffers")
	symmetric := inMode(NCCLSymmetric, plan.Symmetric, "NCCL's symmetric kernels, on windows")
	copyEngine := inMode(NCCLCopyEngine, plan.CopyEngine, "NCCL by the copy engine, on windows")

	// NCCL sizes a symmetric kernel for a link. On a shared GPU that can suit a small call,
	// and a large one needs every SM. nccl-tests, which takes any kernel, races nothing.
	filling, few := symmetric, symmetric
	few.settings.FewCTAs = true
	symmetricVariants := func(b builder) []Algorithm {
		if b.SharedGPU && b.tuning.NCCL.CTAs == 0 && !b.tuning.NCCL.AnyKernel {
			return []Algorithm{filling, few}
		}
		return one(filling)
	}
	symmetric.variants = symmetricVariants

	best := inMode(NCCLBest, plan.Unregistered, "the fastest of NCCL's four modes, by a short timing of each")
	best.variants = func(b builder) []Algorithm {
		return slices.Concat([]Algorithm{usual, registered}, symmetricVariants(b), one(copyEngine))
	}
	return slices.Insert(slices.Clone(algorithms), i+1, registered, symmetric, copyEngine, best)
}

// planLibrary builds the program of one of NCCL's modes, with the choices that the user forces.
func (b builder) planLibrary(a Algorithm) (*plan.Program, error) {
	settings := &b.tuning.NCCL
	settings.Mode, settings.FewCTAs = a.settings.Mode, a.settings.FewCTAs
	p, err := a.build(b)
	if err != nil {
		return nil, err
	}
	p.Library = *settings
	return p, checkForced(*settings, p.LibraryCalls())
}

// checkForced refuses the combinations that no NCCL has. Versions before 2.24 would run a ring
// in their place, and not say so.
func checkForced(s plan.LibrarySettings, calls map[plan.Collective]bool) error {
	if s.Algo == "" && s.Proto == "" {
		return nil
	}
	gathers := calls[plan.AllGather] || calls[plan.ReduceScatter]
	rooted := calls[plan.Broadcast] || calls[plan.Reduce]
	ringOrTree := slices.Contains([]string{"", "ring", "tree"}, s.Algo)
	switch {
	case !gathers && !rooted && !calls[plan.AllReduce]:
		return errors.New("NCCL has no choice of algorithm or protocol for sends and receives")
	case rooted && s.Algo != "" && s.Algo != "ring",
		gathers && slices.Contains([]string{"tree", "nvls_tree", "collnet_chain"}, s.Algo),
		calls[plan.AllReduce] && s.Algo == "pat":
		return fmt.Errorf("NCCL has no %s algorithm for this collective", s.Algo)
	case !ringOrTree && s.Proto != "" && s.Proto != "simple":
		return fmt.Errorf("NCCL's %s algorithm has only the simple protocol", s.Algo)
	}
	return nil
}
