package cuda

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"

	"tsbench/cuda/internal/driver"
	"tsbench/internal/exit"
	"tsbench/internal/plan"
	"tsbench/internal/world"
)

// peerAccess is the outcome of trying to reach other ranks' GPU memory. Every rank has the
// same two reasons.
type peerAccess struct {
	noPeers   error  // why some rank cannot reach another that it tried
	noAtomics error  // why some rank cannot add to another's memory
	enabled   []*gpu // by this rank's call, and so its to disable
}

// connectNodes tries peer access among all the ranks of each node. Where that works it
// stays on, and where it does not, smaller groups try again as they open.
func (b *Backend) connectNodes() error {
	connect := func(w world.World) error {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		access, err := b.reach(w, b.neighbours())
		if w.Rank() == b.firstRank() {
			b.noPeers, b.noAtomics = access.noPeers, access.noAtomics
		}
		return err
	}
	if b.job != nil {
		return exit.Worst(b.job.Threads(b.job.Context(), connect)...)
	}
	return exit.Worst(world.Threads(context.Background(), len(b.rankGPUs), connect)...)
}

// reach gives a rank access to the memory of some ranks on its node, and proves it by
// use, since the driver can promise access that it then refuses. It is collective. If
// any rank fails, none keeps what it enabled. The error is the world's.
func (b *Backend) reach(w world.World, ranks []plan.Rank) (access peerAccess, err error) {
	own := b.rankGPUs[w.Rank()]
	c := &checker{api: b.api}
	c.do(b.api.CtxSetCurrent(own.context), "selecting the GPU")
	var noAtomics error
	for _, rank := range ranks {
		switch peer := b.byUUID[b.rankGPUs[rank].uuid]; {
		case peer == own || c.err != nil:
		case peer == nil:
			c.keep(fmt.Errorf("rank %d's GPU is hidden from it: let each rank see all of its node's GPUs (with srun, --gpus-per-node)", rank))
		case c.keep(b.canAccess(own, peer)):
			noAtomics = cmp.Or(noAtomics, b.lacksAtomics(own, peer))
			if b.holds(rank) && b.enable(c, own, peer) {
				access.enabled = append(access.enabled, peer)
			}
		}
	}
	if access.noPeers, err = b.firstReason(w, c.err); access.noPeers == nil && err == nil && b.job != nil {
		access.noPeers, err = b.tryIPC(w, ranks)
	}
	if err == nil {
		access.noAtomics, err = b.firstReason(w, noAtomics)
	}
	if access.noPeers != nil {
		b.disable(&access)
	}
	return access, err
}

// tryIPC has each rank open an allocation of each of ranks that is in another process.
func (b *Backend) tryIPC(w world.World, ranks []plan.Rank) (reason, err error) {
	d := &device{checker: checker{api: b.api}, backend: b, gpu: b.rankGPUs[w.Rank()], world: w, peers: ranks}
	own := d.allocateShared(1)
	all := d.share(own)
	d.unshare(all)
	reason, err = b.firstReason(w, d.err) // also the barrier after which owners may free
	if err == nil {
		d.free(own)
	}
	return reason, err
}

// firstReason gives every rank the reason of the first that has one.
func (b *Backend) firstReason(w world.World, own error) (reason, err error) {
	var text string
	if own != nil {
		if text = own.Error(); b.job != nil {
			text = b.job.Name(w.Rank()) + ": " + text
		}
	}
	texts, err := world.Gather(w, text)
	if text = cmp.Or(texts...); text != "" {
		reason = errors.New(text)
	}
	return reason, err
}

func (b *Backend) canAccess(from, to *gpu) error {
	var can int32
	if b.api.DeviceCanAccessPeer(&can, from.device, to.device); can == 0 {
		return fmt.Errorf("GPU %d has no peer access to GPU %d, and every pair in a group needs it: choose GPUs with --devices or --group-size",
			from.index, to.index)
	}
	return nil
}

func (b *Backend) lacksAtomics(from, to *gpu) error {
	var has int32
	if b.api.DeviceGetP2PAttribute(&has, driver.NativeAtomics, from.device, to.device); has == 0 {
		return fmt.Errorf("the link from GPU %d to GPU %d has no native atomics", from.index, to.index)
	}
	return nil
}

// enable reports whether this call is the one that gave from access to to. from's context
// must be current.
func (b *Backend) enable(c *checker, from, to *gpu) bool {
	result := b.api.CtxEnablePeerAccess(to.context, 0)
	err := b.api.Check(result, fmt.Sprintf("enabling peer access from GPU %d to GPU %d", from.index, to.index))
	if result == driver.TooManyPeers {
		err = fmt.Errorf("%w; without an NVSwitch a GPU has at most 8 peers: choose fewer with --devices or --group-size", err)
	}
	return result != driver.PeerAlreadyEnabled && c.keep(err)
}

// disable takes back what reach enabled. The rank's context must be current.
func (b *Backend) disable(access *peerAccess) {
	for _, peer := range access.enabled {
		b.api.CtxDisablePeerAccess(peer.context) // a failure leaves it on, which costs only a peer slot
	}
	access.enabled = nil
}

// findPeers settles whose GPU memory the rank maps: its whole node's where all of those
// GPUs are peers, and otherwise its own group's.
func (d *device) findPeers() {
	b := d.backend
	inGroup := slices.DeleteFunc(slices.Clone(d.neighbours), func(r plan.Rank) bool { return !d.opts.Group.Has(r) })
	split, err := world.Gather(d.world, len(b.gpus) > 1 && len(inGroup) < len(d.neighbours))
	d.peers, d.noAtomics, d.splitNodes = d.neighbours, b.noAtomics, slices.Contains(split, true)
	if d.keep(err) && b.noPeers != nil {
		d.peers = inGroup
		d.peerAccess, err = b.reach(d.world, inGroup)
		d.keep(err)
	}
}

// CanRun is the backend's Supports, but for what depends on the groups' own links.
func (d *device) CanRun(needs plan.Needs) error {
	switch {
	case needs.Peers && d.noPeers != nil:
		return d.noPeers
	case needs.Atomics && d.noAtomics != nil:
		return d.noAtomics
	case (needs.Library || needs.Rails) && d.noLibrary != nil:
		return d.noLibrary
	}
	needs.Peers, needs.Atomics = false, false
	return d.backend.Supports(needs)
}

func (d *device) AvoidPeers(reason error) error {
	if exit.CodeOf(reason) == exit.Wrong {
		var own, err error
		if os.Getenv("NCCL_P2P_DISABLE") != "1" {
			own = errors.New("NCCL would use a link that loses data: set NCCL_P2P_DISABLE=1")
		}
		if d.noLibrary, err = d.backend.firstReason(d.world, own); err != nil {
			return err
		}
	}
	gateOnGPUs := d.gateOnGPUs()
	d.unshare(d.heaps)
	d.unshare(d.controls)
	d.noPeers, d.streamSignals = reason, false
	if d.heaps = d.share(d.heap); gateOnGPUs {
		d.openGate()
	}
	return d.agree()
}
