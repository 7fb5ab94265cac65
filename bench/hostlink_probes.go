package bench

import (
	"cmp"
	"slices"

	"tsbench/internal/backend"
	"tsbench/internal/elem"
	"tsbench/internal/pattern"
	"tsbench/internal/plan"
	"tsbench/report"
)

const (
	// Each rank makes hostCopies of hostCopyBytes in a call, so that starting them costs under 1%.
	hostCopyBytes, hostCopies = 32 << 20, 2
	// A hot probe makes hotCopies of hotCopyBytes instead.
	hotCopyBytes, hotCopies = 2 << 20, 32
)

// hostProbe is one way to load the links to host memory.
type hostProbe struct {
	toHost, fromHost bool
	// engine carries the one direction, or of two the writes. With relay it is one kernel's, which also
	// reads. Otherwise the copy engine reads beside it.
	engine plan.Engine
	relay  bool
	// hot reads a few bytes that were just written, as a collective does. Some hosts serve those a
	// fifth faster than other memory.
	hot bool
}

// hostProbes lists the ways that are tried. Hosts differ in which carries most, and on some the copy
// engine's two directions get in each other's way.
func (r *rank) hostProbes() []hostProbe {
	probes := []hostProbe{{toHost: true, engine: plan.CE}}
	for _, hot := range []bool{false, true} {
		both := func(engine plan.Engine, relay bool) hostProbe { return hostProbe{true, true, engine, relay, hot} }
		probes = append(probes, hostProbe{fromHost: true, engine: plan.CE, hot: hot}, both(plan.CE, false), both(plan.SM, false), both(plan.SM, true))
		if r.info.Hopper {
			probes = append(probes, both(plan.TMA, true))
		}
	}
	if r.info.Hopper {
		probes = append(probes, hostProbe{fromHost: true, engine: plan.TMA, hot: true})
	}
	return probes
}

// measureHostLink times copies on all GPUs at once: to the host, from it, and both together. The
// highest rate of each kind counts.
func (r *rank) measureHostLink() error {
	sharing := float64(r.info.Ranks) / float64(r.info.Devices)
	bytes := plan.RoundUp(min(hostCopyBytes, r.free/8, cmp.Or(r.hostFree, r.free)/4), ceilingTile)
	var room int64
	for _, probe := range r.hostProbes() {
		p, _ := r.hostCopyPlan(bytes, probe)
		room = max(room, plan.Arrange(p, 0).Private.End())
	}
	if err := r.reserve(room); err != nil {
		return err
	}
	var link report.HostLink
	for _, probe := range r.hostProbes() {
		p, carried := r.hostCopyPlan(bytes, probe)
		layout := plan.Arrange(p, 0)
		r.device.Fill(backend.Span{Extent: layout.Buffers[0], Recipe: pattern.Recipe{Type: elem.Uint8, Group: r.labels()}})
		seconds, err := r.timeCopy(p, layout)
		if err != nil {
			return err
		}
		gbs := &link.BothGBs
		if !probe.fromHost {
			gbs = &link.ToHostGBs
		} else if !probe.toHost {
			gbs = &link.FromHostGBs
		}
		*gbs = max(*gbs, float64(carried)*sharing/seconds/1e9)
	}
	r.hostLink = &link
	return nil
}

// hostCopyPlan returns a probe's plan, and the bytes that it carries for each member in the directions that it measures.
func (r *rank) hostCopyPlan(bytes int64, probe hostProbe) (p *plan.Program, carried int64) {
	const storingCTAs, readingCTAs = 8, 16
	copies, readAt := hostCopies, bytes
	if probe.hot {
		bytes, copies, readAt = min(bytes, hotCopyBytes), hotCopies, 0
	}
	reader, readerCTAs := plan.CE, 1
	if !probe.toHost && probe.engine != plan.CE {
		reader, readerCTAs = probe.engine, readingCTAs
	}
	p = copyProgram(bytes)
	p.Buffers = append(p.Buffers, plan.Buffer{Name: "the host's copies", Kind: plan.Host, Bytes: readAt + bytes})
	stream := func(engine plan.Engine, ctas int, src, dst plan.Ref) plan.Stream {
		move := plan.Move{Engine: engine, Src: []plan.Ref{src}, Dst: []plan.Ref{dst}, Bytes: bytes}
		if engine != plan.CE {
			move.Tile = ceilingTile
		}
		once := []plan.Step{move}
		if probe.relay || engine == plan.TMA { // so that no cache can serve a later reading
			once = append(once, plan.Relaunch{})
		}
		return plan.Stream{Slices: max(1, min(ctas, r.info.Slices)), Steps: slices.Repeat(once, copies)}
	}
	for m := range plan.Member(r.GroupSize) {
		source, written, read := plan.Ref{Member: m}, plan.Ref{Buffer: 2, Member: m}, plan.Ref{Buffer: 2, Member: m, Offset: readAt}
		if probe.relay {
			p.Lanes = append(p.Lanes, []plan.Stream{stream(probe.engine, readingCTAs, read, written)})
			continue
		}
		var streams []plan.Stream
		if probe.toHost {
			streams = append(streams, stream(probe.engine, storingCTAs, source, written))
		}
		if probe.fromHost {
			reads := stream(reader, readerCTAs, read, plan.Ref{Buffer: 1, Member: m})
			if probe.hot && !probe.toHost { // the one write is timed, and not counted
				reads.Steps = slices.Insert(reads.Steps, 0, stream(plan.CE, 1, source, written).Steps[0])
			}
			streams = append(streams, reads)
		}
		p.Lanes = append(p.Lanes, streams)
	}
	if carried = bytes * int64(copies); probe.toHost && probe.fromHost {
		carried *= 2
	}
	return p, carried
}
