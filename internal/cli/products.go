package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"tsbench/bench"
	"tsbench/ops"
)

// mostDimension keeps a product's coordinates within 32 bits.
const mostDimension = 1 << 30

// mlps gives each model's hidden size and its MLP's width.
func mlps() map[string][2]int64 {
	return map[string][2]int64{
		"llama3-8b": {4096, 14336}, "llama3-70b": {8192, 28672}, "llama3-405b": {16384, 53248},
		"gpt3-175b": {12288, 49152}, "qwen2-72b": {8192, 29568},
	}
}

func (f *benchmarkFlags) productFlags(op *ops.Op) []cli.Flag {
	l := flagList{category: "1. The problem"}
	l.text(&f.m, "`ROWS` of a, in all; lists sweep and multiply: 1024,4096", fmt.Sprint(op.M), "M")
	l.text(&f.n, "`ROWS` of b", fmt.Sprint(op.N), "N")
	l.text(&f.k, "`COLUMNS` of both", fmt.Sprint(op.K), "K")
	l.text(&f.model, "take N and K from a `MODEL`'s MLP: "+strings.Join(slices.Sorted(maps.Keys(mlps())), ", "), "", "model")
	l.text(&f.dtype, "element `TYPES`: float16, bfloat16, float32, or all", "float16", "dtype", "d")
	if op.Product.OnMesh {
		l.text(&f.mesh, "the ranks form a mesh of `PxQ`, such as 2x4", "the squarest", "mesh")
	}
	if !op.Product.Alone {
		f.groupFlags(&l)
	}
	l.category = "2. The algorithms"
	l.text(&f.algo, "algorithm `NAMES`, or all", "auto, and "+op.BaselineName()+" where it can run", "algo")
	l.text(&f.sms, "let tsbench's kernels and NCCL use at most `N` SMs for a rank", "its share of the GPU", "sms")
	if !op.Product.Alone {
		l.text(&f.commSMs, "fused sets `N` SMs aside to communicate; a list sweeps; 0 uses the GEMM's spare warps", "0", "comm-sms")
	}
	l.text(&f.gemmKernel, "tsbench's GEMM `KERNEL`: auto, or plain for the mma.sync one", "auto", "gemm-kernel")
	l.category = "5. Output"
	l.text(&f.trace, "write the timeline of one fused call to `FILE`, for Perfetto", "", "trace")
	return l.flags
}

func (f *benchmarkFlags) readShapes(r *reader, op *ops.Op) sizes {
	n, k := f.n, f.k
	if f.model != "" {
		mlp := mlps()[r.choice("--model", f.model, slices.Sorted(maps.Keys(mlps()))...)]
		if n, k = fmt.Sprint(mlp[1]), fmt.Sprint(mlp[0]); op.Product.Narrows {
			n, k = k, n
		}
		if f.n+f.k != "" {
			r.failf("--model %s sets N and K, so it has no use for -N or -K: leave one out", f.model)
		}
	}
	return sizes{ms: dimension(r, "-M", f.m, op.M, mostDimension), ns: dimension(r, "-N", n, op.N, mostDimension),
		ks: dimension(r, "-K", k, op.K, mostDimension), defaults: [3]bool{f.m == "", n == "", k == ""}, mesh: f.readMesh(r, op)}
}

func (f *benchmarkFlags) readMesh(r *reader, op *ops.Op) (mesh ops.Mesh) {
	if f.mesh == "" {
		return mesh
	}
	p, q, _ := strings.Cut(strings.ToLower(f.mesh), "x")
	if p == "" || q == "" {
		r.failf("--mesh %q is not PxQ, such as 2x4", f.mesh)
	}
	mesh = ops.Mesh{P: r.number("--mesh's P", p, 1, int64(f.mostRanks()), 1), Q: r.number("--mesh's Q", q, 1, int64(f.mostRanks()), 1)}
	if op.Product.Square && mesh.P != mesh.Q {
		r.failf("%s needs a square mesh, and --mesh %s is not: use 2x2, or run summa", op.Name, f.mesh)
	}
	return mesh
}

// tuneProducts gives the algorithms that run tsbench's GEMM its settings, and repeats
// them for each of --comm-sms.
func (f *benchmarkFlags) tuneProducts(r *reader, op *ops.Op, algos []bench.Algo) (tuned []bench.Algo) {
	plain := r.choice("--gemm-kernel", f.gemmKernel, "auto", "plain") == "plain"
	splits := list(r, "--comm-sms", cmp.Or(f.commSMs, "0"), func(item string) int { return r.count("--comm-sms", item, 0, 1024, 0) })
	used := false
	for _, algo := range algos {
		if algorithm, _ := op.Algorithm(algo.Name); !algorithm.OwnGemm {
			tuned = append(tuned, algo)
			continue
		}
		if used, algo.Tuning.PlainGemm = true, plain; plain {
			algo.Params = append(algo.Params, "gemm-kernel=plain")
		}
		for _, sms := range splits {
			one := algo
			if one.Tuning.CommSMs = sms; sms > 0 {
				one.Params = append(slices.Clone(one.Params), fmt.Sprint("comm-sms=", sms))
			}
			tuned = append(tuned, one)
		}
	}
	if f.commSMs+f.gemmKernel+f.trace != "" && !used {
		r.failf("--comm-sms, --gemm-kernel and --trace are for tsbench's own GEMM, and --algo %s leaves it out: add fused", f.algo)
	}
	return tuned
}
