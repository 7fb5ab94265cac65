package cuda

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"tsbench/cuda/internal/nccl"
	"tsbench/internal/backend"
	"tsbench/internal/ncclenv"
	"tsbench/internal/plan"
	"tsbench/internal/world"
)

// libraryUse is a program's part in NCCL.
type libraryUse struct {
	libraryKey commKey          // of its communicators, less their members
	callConfig *nccl.CallConfig // forces each call's algorithm, where NCCL can do that
	refusal    error            // the first call that NCCL refused
	choices    string           // what NCCL chose
}

// chooseLibrary loads the program's NCCL, and readies the memory of its mode. It is collective.
func (p *program) chooseLibrary() error {
	s := p.plan.Library
	api, err := p.backend.loadLibrary(s.Path)
	if s != (plan.LibrarySettings{}) {
		err = p.agreeOnSettings(api, err)
	}
	if err == nil && s.Mode != plan.Unregistered {
		if err = p.enterLibraryHeap(api); err != nil && p.ctx.Err() == nil {
			return backend.Unavailable{Reason: err.Error(), ForMemory: true}
		}
	} else if err == nil && p.standsInForNCCLTests() && api.Registration != nil {
		_ = p.enterLibraryHeap(api) // the first heap serves where a second does not fit
	}
	if err != nil {
		return p.unavailableUnlessUsual(err)
	}
	p.libraryKey = commKey{api: api, mode: s.Mode, anyKernel: s.AnyKernel, limits: p.backend.libraryLimits(s, p.opts.SMs)}
	if forced := (nccl.Forced{Algo: s.Algo, Proto: s.Proto}); api.Configured == nil {
		p.libraryKey.forced = forced
	} else if forced != (nccl.Forced{}) {
		p.callConfig = forced.CallConfig()
	}
	return nil
}

// agreeOnSettings fails alike on every rank, unless all loaded one version that can run the program.
func (p *program) agreeOnSettings(api *nccl.API, own error) error {
	type verdict struct {
		Version nccl.Version
		Reason  string
	}
	var mine verdict
	if own == nil {
		mine.Version, own = api.Version, cmp.Or(p.checkMode(api), p.checkForced(api))
	}
	if own != nil {
		mine.Reason = own.Error()
	}
	all, err := world.Gather(p.world, mine)
	for rank, v := range all {
		if v.Reason != "" {
			return errors.New(v.Reason)
		}
		if v.Version != all[0].Version {
			return fmt.Errorf("rank %d has NCCL %s, and rank 0 has %s", rank, v.Version, all[0].Version)
		}
	}
	return err
}

// checkMode returns why the program's mode cannot run, where that is known without a communicator.
func (p *program) checkMode(api *nccl.API) error {
	const copyEngineDriver = 12050
	// These versions are spared a communicator for calls that the mode has no path for. A later one is asked.
	known, calls := api.Version < 23300 && !p.plan.Library.AnyKernel, p.plan.LibraryCalls()
	lacks := func(what, since string) error {
		return fmt.Errorf("NCCL %s has no %s: that needs %s", api.Version, what, since)
	}
	switch mode := p.plan.Library.Mode; {
	case mode == plan.Unregistered:
	case known && mode == plan.Symmetric && !calls[plan.AllGather] && !calls[plan.ReduceScatter] && !calls[plan.AllReduce]:
		return errors.New("NCCL has symmetric kernels only for all-gather, reduce-scatter and all-reduce")
	case known && mode == plan.CopyEngine && !calls[plan.AllGather] && !calls[plan.AllToAll] && !calls[plan.Gather] && !calls[plan.Scatter]:
		return errors.New("NCCL uses the copy engine only for all-gather, all-to-all, gather and scatter")
	case api.Registration == nil:
		return lacks("buffer registration", "2.19")
	case mode == plan.OneSided && api.OneSided == nil:
		return lacks("put or signal", "2.29")
	case mode == plan.CopyEngine && api.Exchanges == nil:
		return lacks("copy-engine collectives", "2.28")
	case mode != plan.Registered && api.Windows == nil:
		return lacks("symmetric windows", "2.27")
	case p.plan.Library.AnyKernel:
	case p.backend.timeSliced():
		return errors.New("processes that share a GPU count as separate hosts, so NCCL cannot use each other's buffers")
	case mode >= plan.CopyEngine && p.backend.cudaVersion < copyEngineDriver:
		return errors.New("NCCL needs a driver for CUDA 12.5 to use the copy engine")
	case known && mode == plan.CopyEngine && misplacesScatter(p.plan):
		return fmt.Errorf("in place, the copy-engine scatter of NCCL %s writes to the wrong addresses unless the root is rank 0", api.Version)
	case mode != plan.OneSided && mode != plan.Registered && api.Log == nil:
		return fmt.Errorf("NCCL %s does not say which kernel it runs, so a fallback would go unseen", api.Version)
	}
	return nil
}

// misplacesScatter reports whether a plan scatters in place from a root other than 0. NCCL's copy engine
// then adds the root's offset to every peer's, and can write past the buffer.
func misplacesScatter(p *plan.Program) bool {
	for m, counted := range p.Steps() {
		if step, _ := counted.Step.(plan.Library); step.Whole != nil && step.Whole.Collective == plan.Scatter && step.Whole.Peer == m {
			return m != 0 && step.Whole.Src.Buffer == step.Whole.Dst.Buffer
		}
	}
	return false
}

// checkForced returns why the user's choices cannot be forced.
func (p *program) checkForced(api *nccl.API) error {
	s := p.plan.Library
	if api.Log == nil && !slices.Contains([]string{"", "ring", "tree"}, s.Algo) {
		return fmt.Errorf("NCCL %s falls back from %s without saying so: that needs 2.24", api.Version, s.Algo)
	}
	if room := p.backend.Info().Slices; s.CTAs > room {
		return fmt.Errorf("it asks for %d blocks, and a rank has room for %d", s.CTAs, room)
	}
	for _, name := range []string{"NCCL_MIN_CTAS", "NCCL_MAX_CTAS", "NCCL_MAX_NCHANNELS", "NCCL_SYM_CTAS"} {
		if s.CTAs > 0 && ncclenv.Setting(name) != "" {
			return fmt.Errorf("%s is set, and would override --nccl-ctas", name)
		}
	}
	return nil
}

// unavailableUnlessUsual makes a failure cost only its row, unless NCCL as an application gets it is broken.
func (p *program) unavailableUnlessUsual(err error) error {
	if s := p.plan.Library; s.Mode == plan.Unregistered && s.Path == "" && !s.Forced() || p.ctx.Err() != nil {
		return err
	}
	return backend.Unavailable{Reason: err.Error()}
}

// captureAndListen is the program's first capture. It learns from NCCL's log what the calls
// will run, and refuses a program that NCCL would not run as asked.
func (p *program) captureAndListen() error {
	log := p.libraryKey.api.Log
	listens := log != nil && p.leadsProcess()
	if listens {
		log.Listen()
	}
	err := world.Barrier(p.world)
	if err == nil {
		err = p.capture(1)
	}
	type report struct {
		Choices []nccl.Choice
		Refusal string
	}
	var own report
	if listens {
		own.Choices = log.Heard()
	}
	if p.refusal != nil {
		own.Refusal = p.refusal.Error()
	}
	reports, lost := world.Gather(p.world, own)
	var choices []nccl.Choice
	for _, r := range reports {
		if choices = append(choices, r.Choices...); r.Refusal != "" {
			return p.unavailableUnlessUsual(errors.New(r.Refusal))
		}
	}
	if err = cmp.Or(err, lost); err != nil {
		return err
	}
	if len(choices) == 0 && p.usesCopyEngineSilently() {
		choices = []nccl.Choice{{Algo: nccl.CopyEngine}}
	}
	p.choices = describeChoices(choices, p.plan.LibraryCalls())
	if reason := p.fallback(choices); reason != "" {
		return backend.Unavailable{Reason: reason}
	}
	return nil
}

// usesCopyEngineSilently covers the first versions with copy-engine collectives, which do
// not log them. Given a window, they use the copy engine whenever the ranks share a node.
func (p *program) usesCopyEngineSilently() bool {
	const loggedSince = 22907
	return p.plan.Library.Mode == plan.CopyEngine && p.libraryKey.api.Version < loggedSince && !p.opts.Spread && ncclenv.Setting("NCCL_CTA_POLICY") == ""
}

// fallback says how NCCL's choices differ from what the program asks for, if they do.
func (p *program) fallback(choices []nccl.Choice) string {
	s := p.plan.Library
	some := func(algos ...string) bool {
		return slices.ContainsFunc(choices, func(c nccl.Choice) bool { return slices.Contains(algos, c.Algo) })
	}
	instead := cmp.Or(p.choices, "a plain copy")
	switch {
	case s.AnyKernel:
	case s.Mode == plan.Symmetric && !some(nccl.Symmetric, nccl.CopyEngine): // Blackwell takes the copy engine for large all-gathers
		return "NCCL has no symmetric kernel for this case, and fell back to " + instead
	case s.Mode == plan.CopyEngine && !some(nccl.CopyEngine):
		return "NCCL did not use the copy engine, and fell back to " + instead
	}
	for _, c := range choices {
		if cmp.Or(s.Algo, c.Algo) != c.Algo || cmp.Or(s.Proto, c.Proto) != c.Proto {
			return "NCCL did not take the forced choice, and ran " + instead + ": NCCL_ALGO, NCCL_PROTO or a tuner plug-in may override it"
		}
	}
	return ""
}

// describeChoices names each choice once. NCCL logs none for the calls that have no algorithm.
func describeChoices(choices []nccl.Choice, calls map[plan.Collective]bool) string {
	var texts []string
	for _, c := range choices {
		texts = append(texts, c.String())
	}
	exchanges := calls[plan.AllToAll] || calls[plan.Gather] || calls[plan.Scatter]
	switch {
	case calls[plan.Send] || exchanges && len(choices) == 0:
		texts = append(texts, "algo=send-recv")
	case calls[plan.Await]:
		texts = append(texts, "algo=one-sided")
	}
	slices.Sort(texts)
	return strings.Join(slices.Compact(texts), "; ")
}

// Library is the name and version of the NCCL that the program calls.
func (p *program) Library() string {
	if !p.library {
		return ""
	}
	return "NCCL " + p.libraryKey.api.Version.String()
}

// Config is what NCCL chose.
func (p *program) Config() string { return p.choices }
