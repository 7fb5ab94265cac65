package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"tsbench/cuda"
	"tsbench/internal/backend"
	"tsbench/internal/exit"
	"tsbench/internal/host"
	"tsbench/internal/plan"
)

// gpuBackend is what the CLI asks of the GPU backend besides running cases.
type gpuBackend interface {
	backend.Backend
	// Visible counts the machine's GPUs, whether or not the run uses them.
	Visible() int
	// Multicast and Fabric return the reason why the feature does not work, or nil.
	Multicast() error
	Fabric() error
}

// machineRequest says where to run.
type machineRequest struct {
	cuda.Config
	backend string
	needs   requirements
}

// requirements is what --require lists.
type requirements struct {
	gpus     int
	features []string
}

func (f *benchmarkFlags) readMachine(r *reader) machineRequest {
	m := machineRequest{backend: r.choice("--backend", f.backend, "auto", "cuda", "host"), needs: readRequirements(r, f.require)}
	m.Ranks, m.Oversubscribe = r.count("--ranks", f.ranks, 1, f.mostRanks(), 0), f.oversubscribe
	m.Devices = list(r, "--devices", f.devices, func(item string) int { return r.count("--devices", item, 0, 1023, 0) })
	switch {
	case f.devices != "" && len(m.Devices) != strings.Count(f.devices, ",")+1:
		r.failf("--devices %s names a GPU twice: name each once, and set the ranks with -g", f.devices)
	case m.backend == "host" && (f.devices != "" || f.oversubscribe):
		r.failf("--backend host uses no GPU, so it has no use for --devices or --oversubscribe: leave it out")
	case m.Ranks > 0 && m.Ranks < len(m.Devices):
		r.failf("-g %d would leave some of --devices %s idle: name %[1]d, or raise -g", m.Ranks, f.devices)
	}
	return m
}

func readRequirements(r *reader, text string) (needs requirements) {
	list(r, "--require", text, func(item string) string {
		if count, ok := strings.CutPrefix(item, "gpus="); ok && count != "" {
			needs.gpus = r.count("--require gpus", count, 1, 1024, 0)
		} else {
			needs.features = append(needs.features, r.choice("--require", item, "peer", "nccl", "multicast", "fabric", "gpus=N"))
		}
		return item
	})
	return needs
}

// unmet returns the first requirement that a backend does not meet, or nil.
func (needs requirements) unmet(b backend.Backend) error {
	gpus, onGPUs := b.(gpuBackend)
	visible := 0
	if onGPUs {
		visible = gpus.Visible()
	}
	if visible < needs.gpus {
		return fmt.Errorf("gpus=%d is required, and this run has %d", needs.gpus, visible)
	}
	for _, feature := range needs.features {
		var lack error
		switch {
		case !onGPUs:
			lack = errors.New("this run has no GPU")
		case feature == "peer":
			lack = b.Supports(plan.Needs{Peers: true})
		case feature == "nccl":
			_, lack = b.Library()
		case feature == "multicast":
			lack = gpus.Multicast()
		case feature == "fabric":
			lack = gpus.Fabric()
		}
		if lack != nil {
			return fmt.Errorf("%s is required: %w", feature, lack)
		}
	}
	return nil
}

// openBackend gives up after timeout, since a broken driver can hang as it starts.
func (env *environment) openBackend(ctx context.Context, m machineRequest, timeout time.Duration) (backend.Backend, error) {
	onCPU := func() (backend.Backend, error) {
		if env.job != nil {
			return host.Join(env.job)
		}
		return host.New(cmp.Or(m.Ranks, cuda.SharedRanks)), nil
	}
	if m.Job = env.job; env.job != nil {
		timeout *= 2 // the job itself names a rank whose driver hangs
	}
	if m.backend == "host" {
		return onCPU()
	}
	gpus, err := within(ctx, timeout, "the NVIDIA driver", func() (gpuBackend, error) { return env.openGPUs(m.Config) })
	switch {
	case err == nil:
		if idle, ok := gpus.(interface{ Idle() string }); ok && idle.Idle() != "" {
			env.note(idle.Idle())
		}
		return gpus, nil
	case !errors.Is(err, cuda.ErrNoDriver):
		return nil, err
	case m.backend == "cuda":
		return nil, fmt.Errorf("--backend cuda: %w; --backend host runs on the CPU", err)
	case m.Devices != nil:
		return nil, fmt.Errorf("--devices needs a GPU: %w", err)
	}
	env.note("no NVIDIA driver is installed, so this runs on the CPU")
	return onCPU()
}

// within calls f, and abandons it if it takes too long or ctx ends.
func within[T any](ctx context.Context, timeout time.Duration, what string, f func() (T, error)) (T, error) {
	var value, none T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = f()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	case <-time.After(timeout):
		return none, exit.Errorf(exit.Timeout, "%s did not start within %v", what, timeout)
	}
}

// params names the GPUs, unless they are all of the machine's in order.
func (m machineRequest) params(b backend.Backend) []string {
	gpus, ok := b.(gpuBackend)
	if !ok || m.Devices == nil || len(m.Devices) == gpus.Visible() && slices.IsSorted(m.Devices) {
		return nil
	}
	return []string{m.devicesParam()}
}

func (m machineRequest) devicesParam() string {
	return "devices=" + strings.ReplaceAll(spaced(m.Devices), " ", ",")
}
