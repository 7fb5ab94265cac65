package bench

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"tsbench/cuda"
	"tsbench/internal/backend"
	"tsbench/internal/backend/backendtest"
	"tsbench/internal/elem"
	"tsbench/internal/exit"
	"tsbench/internal/plan"
	"tsbench/internal/world"
	"tsbench/ops"
)

// timePlans returns the median microseconds of a call of each plan. The plans take turns.
func timePlans(tb testing.TB, b backend.Backend, samples int, plans ...*plan.Program) (medians []float64) {
	config := Config{GroupSize: b.Info().Ranks, GroupStride: 1, Timeout: 3 * time.Second}
	pulse, layouts, end := backend.NewPulse(config.Timeout), make([]plan.Layout, len(plans)), int64(0)
	for i, p := range plans {
		if err := plan.Validate(p); err != nil {
			tb.Fatal(err)
		}
		layouts[i] = plan.Arrange(p, end)
		end = layouts[i].Private.End()
	}
	err := exit.Worst(world.Threads(tb.Context(), config.GroupSize, func(w world.World) (err error) {
		r := &rank{Config: config, world: w, info: b.Info(), pulse: pulse}
		if r.device, err = b.Open(tb.Context(), w, backend.Options{Group: r.groupOf(w.Rank()), Pulse: pulse}); err != nil {
			return err
		}
		defer r.device.Close()
		err = r.device.Reserve(end)
		programs, times := make([]backend.Program, len(plans)), make([]timings, len(plans))
		for i := 0; i < len(plans) && err == nil; i++ {
			programs[i], err = r.device.Load(plans[i], layouts[i], backend.ClockStream)
		}
		for i := 0; i < samples*len(plans) && err == nil; i++ {
			var batch []backend.Sample
			if batch, err = r.timeBatch(programs[i%len(plans)], 1, false); err == nil {
				times[i%len(plans)].add(batch, 1)
			}
		}
		for i := 0; i < len(plans) && err == nil && w.Rank() == 0; i++ {
			medians = append(medians, slices.Sorted(slices.Values(times[i].slowestUS))[samples/2])
		}
		return err
	})...)
	if err != nil {
		tb.Fatal(err)
	}
	return medians
}

// hostPlans returns each variant of a collective's algorithm without peers.
func hostPlans(b backend.Backend, name, algo string, bytes int64, tuning ops.Tuning) (plans []*plan.Program) {
	op, info := ops.Find(name), b.Info()
	c := ops.Case{Type: elem.BFloat16, Members: info.Ranks, Bytes: bytes}
	target := ops.Target{Slices: info.Slices, NoPeers: true, SharedGPU: info.Devices < info.Ranks}
	algorithm, _ := op.Algorithm(algo)
	for _, variant := range op.Variants(algorithm, c, target, tuning) {
		if p, err := op.Plan(variant, c, target, tuning); err == nil && b.Supports(p.Needs()) == nil {
			plans = append(plans, p)
		}
	}
	return plans
}

// Ranks on one GPU share its L2. If it served the chunks that one of them had
// just written or read, an all-gather would read faster than the link can. Writes always cross, so they
// show the link's rate. Reads of other bytes do not: some hosts serve them a fifth slower than fresh ones.
func TestTheL2ServesNoReadOfHostMemory(t *testing.T) {
	kind := backendtest.GPU(t)
	for _, ranks := range []int{2, 4, 8} {
		b := kind.New(t, ranks)
		writes, written := (&rank{Config: Config{GroupSize: ranks}}).hostCopyPlan(hostCopyBytes, hostProbe{toHost: true, engine: plan.CE})
		linkGBs := float64(written*int64(ranks)) / timePlans(t, b, 5, writes)[0] / 1e3
		for _, bytes := range []int64{1 << 20, 16 << 20} {
			for _, algo := range []string{"push", "tma", "ce"} {
				plans := hostPlans(b, "allgather", algo, bytes, ops.Tuning{})
				for i, us := range timePlans(t, b, 9, plans...) {
					readGBs := float64(bytes*int64(ranks-1)) / us / 1e3
					t.Logf("%d ranks, %s, %s %s: it read %.1f GB/s, and the link carries %.1f", ranks, byteSize(bytes), algo, plans[i].Schedule, readGBs, linkGBs)
					if readGBs > 1.05*linkGBs {
						t.Error("that is more than the link can have carried")
					}
				}
			}
		}
	}
}

// BenchmarkRereads reads the same host memory again and again, with an acquire before each read and without.
func BenchmarkRereads(b *testing.B) {
	const bytes, reads, ctas = 1 << 20, 32, 16
	gpus, err := cuda.New(cuda.Config{Ranks: 2, Oversubscribe: true})
	if err != nil {
		b.Skip(err)
	}
	for name, engine := range map[string]plan.Engine{"loads": plan.SM, "tma": plan.TMA} {
		for _, form := range []string{"plain", "acquire", "acquire-two-readers"} {
			p := copyProgram(bytes)
			p.Buffers, p.Flags = append(p.Buffers, plan.Buffer{Kind: plan.Host, Bytes: bytes}), 1
			for m := range plan.Member(2) {
				peer, once := []plan.Member{1 - m}, plan.Counter{Base: 1}
				pass := []plan.Step{plan.Wait{From: peer, Value: once},
					plan.Move{Engine: engine, Src: []plan.Ref{{Buffer: 2}}, Dst: []plan.Ref{{Buffer: 1, Member: m}}, Bytes: reads * bytes, Chunk: bytes, Tile: bytes / ctas}}
				if form == "plain" {
					pass = pass[1:]
				}
				steps := []plan.Step{plan.Signal{To: peer, Value: once}}
				if m == 0 || strings.HasSuffix(form, "readers") {
					steps = append(steps, plan.Repeat{Count: reads, Steps: pass})
				}
				p.Lanes = append(p.Lanes, []plan.Stream{{Slices: ctas, Steps: steps}})
			}
			b.ReportMetric(reads*bytes/timePlans(b, gpus, 3, p)[0]/1e3, name+"/"+form+"-GB/s-each")
		}
	}
}

// BenchmarkChunks times each form of a collective through host memory, with its own chunks and with others.
func BenchmarkChunks(b *testing.B) {
	for _, ranks := range []int{2, 4} {
		gpus, err := cuda.New(cuda.Config{Ranks: ranks, Oversubscribe: true})
		if err != nil {
			b.Skip(err)
		}
		for _, name := range []string{"allgather", "alltoall"} {
			const bytes = 64 << 20
			link, _ := (&rank{Config: Config{GroupSize: ranks}}).hostCopyPlan(bytes/2, hostProbe{toHost: true, fromHost: true, engine: plan.CE})
			link.Buffers[0].Bytes, link.Buffers[1].Bytes = bytes, bytes
			plans, labels := []*plan.Program{link}, []string{"64MiB-each-way-by-each-rank"}
			for algo, chunks := range map[string][]int64{"push": {0, 512 << 10}, "tma": {0}, "ce": {0, 2<<20 + 512}} {
				for _, chunk := range chunks {
					for _, p := range hostPlans(gpus, name, algo, bytes, ops.Tuning{SlotBytes: chunk}) {
						plans, labels = append(plans, p), append(labels, fmt.Sprintf("%s/chunk=%d/%s", algo, chunk, strings.ReplaceAll(p.Schedule, " ", "-")))
					}
				}
			}
			for i, us := range timePlans(b, gpus, 7, plans...) {
				b.ReportMetric(us, fmt.Sprintf("%s/g%d/%s-us", name, ranks, labels[i]))
			}
		}
	}
}
