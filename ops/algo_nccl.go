package ops

import (
	"fmt"
	"slices"

	"tsbench/internal/plan"
)

func baseline(summary string, calls func(builder, plan.Member) []plan.Call) Algorithm {
	return Algorithm{Name: NCCL, Summary: summary, UsesSMs: true, Reach: Network, build: func(b builder) (*plan.Program, error) {
		return b.program(0, 1, func(m plan.Member) []plan.Step {
			return []plan.Step{plan.Library{Calls: calls(b, m)}}
		}), nil
	}}
}

// nccl is the baseline for an operation that NCCL has a call for.
func nccl(collective plan.Collective) Algorithm {
	return baseline("the baseline: NCCL's own call", collectiveCall(collective))
}

func collectiveCall(collective plan.Collective) func(builder, plan.Member) []plan.Call {
	return func(b builder, m plan.Member) []plan.Call {
		in, out := b.op.Places(b.Case, m)
		call := plan.Call{Collective: collective, Peer: b.Root, Count: b.Bytes,
			Src: b.in(m), Dst: b.out(m), SrcBytes: in.Bytes, DstBytes: out.Bytes}
		if b.op.Splits {
			call.Count = b.block()
		}
		if in == out && (!b.op.Reduces || b.Members == 1) {
			call.DstBytes = 0 // the output is already there
		}
		return one(call)
	}
}

// ncclPairs is the baseline for the others, as NCCL's manual builds them.
func ncclPairs() Algorithm {
	algorithm := baseline("the baseline: one group of NCCL's sends and receives", func(b builder, m plan.Member) []plan.Call {
		var calls []plan.Call
		for _, r := range b.routes() {
			src, dst := r.src[0], r.dst[0]
			if src.Member == m {
				calls = append(calls, send(src, dst.Member, r.bytes))
			}
			if dst.Member == m {
				calls = append(calls, receive(dst, src.Member, r.bytes))
			}
		}
		return calls
	})
	build := algorithm.build
	algorithm.build = func(b builder) (*plan.Program, error) {
		if b.overwritesInput(b.routes()) {
			return nil, fmt.Errorf("NCCL defines no in-place %s", b.op.Name)
		}
		return build(b)
	}
	return algorithm
}

func send(src plan.Ref, to plan.Member, bytes int64) plan.Call {
	return plan.Call{Collective: plan.Send, Peer: to, Count: bytes, Src: src, SrcBytes: bytes}
}

func receive(dst plan.Ref, from plan.Member, bytes int64) plan.Call {
	return plan.Call{Collective: plan.Receive, Peer: from, Count: bytes, Dst: dst, DstBytes: bytes}
}

// group leaves out the calls that have nothing to move.
func group(calls ...plan.Call) plan.Library {
	return plan.Library{Calls: slices.DeleteFunc(calls, func(c plan.Call) bool { return c.Count == 0 })}
}
