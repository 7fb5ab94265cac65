// Package names holds the names that output formats depend on, so that report needs no
// list of operations. They are names in stored files, and never change.
package names

import (
	"cmp"
	"slices"
	"strings"
)

// PairMatrix is the operation whose rows are shown as a matrix of pairs of ranks.
const PairMatrix = "p2p"

// NCCL is the algorithm that runs NCCL on unregistered buffers.
const NCCL = "nccl"

// The keys in a row's config that nccl-tests' -a, -z and -G set.
const (
	ConfigAverage  = "average"
	ConfigBlocking = "blocking"
	ConfigGraph    = "graph"
)

// IsNCCL reports whether an algorithm is NCCL, in any mode.
func IsNCCL(algo string) bool {
	return slices.Contains([]string{NCCL, "nccl-reg", "nccl-sym", "nccl-ce", "nccl-best"}, algo)
}

// IsPlugin reports whether an algorithm is named by a file, and so is none of tsbench's own.
func IsPlugin(algo string) bool { return strings.ContainsAny(algo, "./") }

// Tunable reports whether NCCL's example tuner knows an operation, which it does by the same name.
func Tunable(op string) bool {
	return slices.Contains([]string{"allreduce", "allgather", "reducescatter", "broadcast", "reduce"}, op)
}

// NCCLTestsProgram returns the name of the nccl-tests program for an operation.
func NCCLTestsProgram(op string) string {
	names := map[string]string{"allreduce": "all_reduce", "allgather": "all_gather", "reducescatter": "reduce_scatter"}
	return cmp.Or(names[op], op) + "_perf"
}

// NCCLTestsPrintsRedOp reports whether nccl-tests prints a reduction for an operation that has none.
func NCCLTestsPrintsRedOp(op string) bool { return op == "sendrecv" }

// NCCLTestsType returns what nccl-tests prints for an element type.
func NCCLTestsType(dtype string) string {
	names := map[string]string{
		"float16": "half", "float32": "float", "float64": "double", "fp8e4m3": "f8e4m3", "fp8e5m2": "f8e5m2", "": "none",
	}
	return cmp.Or(names[dtype], dtype)
}
