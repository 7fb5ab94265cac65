package drivertest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"tsbench/cuda/internal/driver"
	"tsbench/cuda/internal/nccl"
)

type (
	pointer = driver.Pointer
	stream  = driver.Stream
)

// collective is one call, as the stand-in tells calls apart.
type collective struct {
	name                  string
	args                  []any // that every rank must agree on
	symmetric, copyEngine bool  // NCCL can run it so, on windows
	ordinary              bool  // it has algorithms of its own, and is not made of sends
	config                *nccl.CallConfig
	buffers               func(rank int, ranks int64) []Range
}

func sizeOf(n int64, t nccl.DataType) int64 { return n * []int64{1, 1, 4, 4, 8, 8, 2, 4, 8, 2}[t] }

func (r Range) holds(part Range) bool {
	return part.At >= r.At && part.At.Plus(part.Bytes) <= r.At.Plus(r.Bytes)
}

// queue checks a call's buffers, which body returns.
func (b *build) queue(c nccl.Comm, s stream, body func(*communicator) []Range) nccl.Result {
	return nccl.Result(b.call("calling NCCL", func(t *thread) {
		comm := find(t, "communicator", c).comm
		require(t.capture == nil || b.free(t.context.gpu) >= 2<<20, "capturing makes a stream, which can crash the driver on a full GPU")
		ranges := body(comm)
		for _, r := range ranges {
			require(b.reach(t, r).context == t.context, "a buffer is on another GPU")
			require(comm.offered == (b.reach(t, r).kind == fromNCCL) || b.NCCL.AnyMemory && !comm.offered, "a buffer is not of its communicator's kind")
			require(comm.registered.holds(r) || comm.registered == Range{}, "a buffer lies outside the registered memory")
		}
		b.touch(t, s, ranges...)
	}))
}

// run refuses the algorithms that need hardware, as a machine without NVSwitch would.
func (b *build) run(call collective, c nccl.Comm, s stream) nccl.Result {
	const invalidUsage = 5
	refused := false
	result := b.queue(c, s, func(comm *communicator) []Range {
		algo, proto := comm.algo, comm.proto
		if call.config != nil { // the first name stands for all, and the user's variables win
			name, _, _ := strings.Cut(strings.ReplaceAll(unix.BytePtrToString(call.config.Selection), "+", ","), ",")
			i := strings.LastIndex(name, "_")
			algo, proto = cmp.Or(algo, name[:i]), cmp.Or(proto, name[i+1:])
		}
		if refused = call.ordinary && algo != "" && algo != "RING" && algo != "TREE"; refused {
			return nil
		}
		buffers, signature := call.buffers(comm.rank, int64(len(comm.joined))), fmt.Sprint(call.name, call.args, algo, proto)
		if comm.window != (Range{}) && call.symmetric { // a rank finds its peers' larger buffer at the offset of its own
			larger := slices.MaxFunc(buffers, func(a, b Range) int { return cmp.Compare(a.Bytes, b.Bytes) })
			signature += fmt.Sprint(" at ", larger.At-comm.window.At)
		}
		comm.collectives[comm.rank] = append(comm.collectives[comm.rank], signature)
		if b.listening && comm.rank == 0 && len(comm.joined) > 1 {
			b.log(call, comm, algo, proto)
		}
		return buffers
	})
	if refused {
		return invalidUsage
	}
	return result
}

func (b *build) log(call collective, comm *communicator, algo, proto string) {
	windowed, channels := comm.window != Range{}, max(comm.config.MinCTAs, 2)
	switch {
	case windowed && call.copyEngine && comm.config.CTAPolicy == nccl.ZeroCTAs:
		if b.version >= 22907 {
			b.lines = append(b.lines, call.name+" [Copy Engine]: 64 Bytes -> cudaMemcpy")
		}
	case windowed && call.symmetric:
		b.lines = append(b.lines, fmt.Sprintf("%s [Symmetric]: 64 Bytes -> Kernel %[1]s_LL nchannels %d nthreads 512 nWorks 1", call.name, channels))
	case call.ordinary:
		b.lines = append(b.lines, fmt.Sprintf("%s: 64 Bytes -> Algo %s proto %s channel{Lo..Hi}={0..%d}",
			call.name, cmp.Or(algo, "RING"), cmp.Or(proto, "LL"), channels-1))
	}
}

// rooted lists what a call touches on every rank, and on the root besides.
func rooted(root int32, everyones Range, roots func(ranks int64) Range) func(int, int64) []Range {
	return func(rank int, ranks int64) []Range {
		if require(int64(root) < ranks, "there is no rank %d", root); rank == int(root) {
			return []Range{everyones, roots(ranks)}
		}
		return []Range{everyones}
	}
}

func (b *build) bindCollectives(api *nccl.API) {
	sumsFloats := func(t nccl.DataType, op nccl.RedOp) bool { return (t == 6 || t == 7 || t == 9) && (op == 0 || op == 4) }
	with := &nccl.Configured{
		AllGather: func(src, dst pointer, n int64, t nccl.DataType, c nccl.Comm, s stream, config *nccl.CallConfig) nccl.Result {
			return b.run(collective{name: "AllGather", args: []any{n, t}, symmetric: true, copyEngine: true, ordinary: true, config: config,
				buffers: func(_ int, ranks int64) []Range { return []Range{{src, sizeOf(n, t)}, {dst, ranks * sizeOf(n, t)}} }}, c, s)
		},
		ReduceScatter: func(src, dst pointer, n int64, t nccl.DataType, op nccl.RedOp, c nccl.Comm, s stream, config *nccl.CallConfig) nccl.Result {
			return b.run(collective{name: "ReduceScatter", args: []any{n, t, op}, symmetric: sumsFloats(t, op), ordinary: true, config: config,
				buffers: func(_ int, ranks int64) []Range { return []Range{{src, ranks * sizeOf(n, t)}, {dst, sizeOf(n, t)}} }}, c, s)
		},
		AllReduce: func(src, dst pointer, n int64, t nccl.DataType, op nccl.RedOp, c nccl.Comm, s stream, config *nccl.CallConfig) nccl.Result {
			return b.run(collective{name: "AllReduce", args: []any{n, t, op}, symmetric: sumsFloats(t, op), ordinary: true, config: config,
				buffers: func(int, int64) []Range { return []Range{{src, sizeOf(n, t)}, {dst, sizeOf(n, t)}} }}, c, s)
		},
		Broadcast: func(src, dst pointer, n int64, t nccl.DataType, root int32, c nccl.Comm, s stream, config *nccl.CallConfig) nccl.Result {
			return b.run(collective{name: "Broadcast", args: []any{n, t, root}, ordinary: true, config: config,
				buffers: rooted(root, Range{dst, sizeOf(n, t)}, func(int64) Range { return Range{src, sizeOf(n, t)} })}, c, s)
		},
		Reduce: func(src, dst pointer, n int64, t nccl.DataType, op nccl.RedOp, root int32, c nccl.Comm, s stream, config *nccl.CallConfig) nccl.Result {
			return b.run(collective{name: "Reduce", args: []any{n, t, op, root}, ordinary: true, config: config,
				buffers: rooted(root, Range{src, sizeOf(n, t)}, func(int64) Range { return Range{dst, sizeOf(n, t)} })}, c, s)
		},
	}
	api.Configured = with
	api.AllGather = func(src, dst pointer, n int64, t nccl.DataType, c nccl.Comm, s stream) nccl.Result {
		return with.AllGather(src, dst, n, t, c, s, nil)
	}
	api.ReduceScatter = func(src, dst pointer, n int64, t nccl.DataType, op nccl.RedOp, c nccl.Comm, s stream) nccl.Result {
		return with.ReduceScatter(src, dst, n, t, op, c, s, nil)
	}
	api.AllReduce = func(src, dst pointer, n int64, t nccl.DataType, op nccl.RedOp, c nccl.Comm, s stream) nccl.Result {
		return with.AllReduce(src, dst, n, t, op, c, s, nil)
	}
	api.Broadcast = func(src, dst pointer, n int64, t nccl.DataType, root int32, c nccl.Comm, s stream) nccl.Result {
		return with.Broadcast(src, dst, n, t, root, c, s, nil)
	}
	api.Reduce = func(src, dst pointer, n int64, t nccl.DataType, op nccl.RedOp, root int32, c nccl.Comm, s stream) nccl.Result {
		return with.Reduce(src, dst, n, t, op, root, c, s, nil)
	}
	api.Exchanges = &nccl.Exchanges{
		AllToAll: func(src, dst pointer, n int64, t nccl.DataType, c nccl.Comm, s stream) nccl.Result {
			return b.run(collective{name: "AlltoAll", args: []any{n, t}, copyEngine: true,
				buffers: func(_ int, ranks int64) []Range {
					return []Range{{src, ranks * sizeOf(n, t)}, {dst, ranks * sizeOf(n, t)}}
				}}, c, s)
		},
		Gather: func(src, dst pointer, n int64, t nccl.DataType, root int32, c nccl.Comm, s stream) nccl.Result {
			return b.run(collective{name: "Gather", args: []any{n, t, root}, copyEngine: true,
				buffers: rooted(root, Range{src, sizeOf(n, t)}, func(ranks int64) Range { return Range{dst, ranks * sizeOf(n, t)} })}, c, s)
		},
		Scatter: func(src, dst pointer, n int64, t nccl.DataType, root int32, c nccl.Comm, s stream) nccl.Result {
			return b.run(collective{name: "Scatter", args: []any{n, t, root}, copyEngine: true,
				buffers: rooted(root, Range{dst, sizeOf(n, t)}, func(ranks int64) Range { return Range{src, ranks * sizeOf(n, t)} })}, c, s)
		},
	}
}

func (b *build) bindPairwise(api *nccl.API) {
	// match counts one end of a transfer: +1 for its sender, and -1 for its receiver.
	match := func(comm *communicator, what string, peer int32, end int) {
		from, to := comm.rank, int(peer)
		if require(to >= 0 && to < len(comm.joined), "there is no rank %d", peer); end < 0 {
			from, to = to, from
		}
		comm.unmatched[fmt.Sprintf("%s from %d to %d", what, from, to)] += end
	}
	transfer := func(end int) func(pointer, int64, nccl.DataType, int32, nccl.Comm, stream) nccl.Result {
		return func(at pointer, n int64, t nccl.DataType, peer int32, c nccl.Comm, s stream) nccl.Result {
			return b.queue(c, s, func(comm *communicator) []Range {
				match(comm, fmt.Sprint(sizeOf(n, t), " bytes"), peer, end)
				return []Range{{at, sizeOf(n, t)}}
			})
		}
	}
	api.Send, api.Recv = transfer(+1), transfer(-1)
	signal := func(comm *communicator, peer int32, end int) {
		require(comm.window != Range{}, "the communicator has no window")
		match(comm, "a signal", peer, end)
	}
	api.OneSided = &nccl.OneSided{
		PutSignal: func(src pointer, n int64, t nccl.DataType, peer int32, w nccl.Window, offset int64, _, _ int32, _ uint32, c nccl.Comm, s stream) nccl.Result {
			return b.queue(c, s, func(comm *communicator) []Range {
				signal(comm, peer, +1)
				return []Range{{src, sizeOf(n, t)}, {pointer(w).Plus(offset), sizeOf(n, t)}}
			})
		},
		Signal: func(peer, _, _ int32, _ uint32, c nccl.Comm, s stream) nccl.Result {
			return b.queue(c, s, func(comm *communicator) []Range {
				signal(comm, peer, +1)
				return nil
			})
		},
		WaitSignal: func(n int32, signals []nccl.Awaited, c nccl.Comm, s stream) nccl.Result {
			return b.queue(c, s, func(comm *communicator) []Range {
				for _, awaited := range signals[:n] {
					signal(comm, awaited.Peer, -int(awaited.Count))
				}
				return nil
			})
		},
	}
}
