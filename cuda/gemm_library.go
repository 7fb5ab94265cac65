package cuda

import (
	"sync"
	"sync/atomic"

	"tsbench/cuda/internal/cublas"
	"tsbench/cuda/internal/driver"
	"tsbench/internal/backend"
	"tsbench/internal/elem"
	"tsbench/internal/plan"
)

// gemmLibrary is cuBLASLt. Loading it takes seconds, so that waits for a first use.
type gemmLibrary struct {
	load   func() (*cublas.Library, error)
	once   sync.Once
	err    error
	loaded atomic.Pointer[cublas.Library]
}

func (l *gemmLibrary) get() (*cublas.Library, error) {
	l.once.Do(func() {
		var library *cublas.Library
		library, l.err = l.load()
		l.loaded.Store(library)
	})
	return l.loaded.Load(), l.err
}

// loadLibraryGemm plans each row block. A rank's GEMMs all lie on one stream, so
// they share a workspace.
func (p *program) loadLibraryGemm(g plan.Gemm) func(driver.Stream) {
	library, err := p.backend.cublas.get()
	if p.keep(err) && p.blas == 0 {
		p.blas, err = library.Open()
		p.keep(err)
	}
	if p.err == nil && p.blasWorkspace == 0 {
		p.blasWorkspace = p.allocate(cublas.WorkspaceBytes)
	}
	problem := cublas.Problem{Type: libraryType(g.Type), Result: libraryType(plan.ResultType(g.Type)), N: g.N, K: g.K, KN: g.KN,
		B: p.at(g.B), Workspace: p.blasWorkspace, MaxCluster: p.maxCluster(), Heuristic: g.Heuristic}
	if g.Type == elem.FP8E4M3 {
		problem.ScaleA = p.upload(bytesOf([]float32{plan.FP8ScaleA, 0, 0, 0, plan.FP8ScaleB})) // each is aligned to 16 bytes
		problem.ScaleB = problem.ScaleA.Plus(16)
	}
	first := len(p.matmuls)
	for _, block := range g.Blocks {
		if p.err != nil || len(block.Out) == 0 {
			continue
		}
		problem.M, problem.A, problem.Out = block.Rows, p.at(block.A), p.at(block.Out[0])
		m, err := library.Plan(p.blas, problem)
		if p.keep(err) {
			p.matmuls = append(p.matmuls, m)
		}
	}
	matmuls, calls := p.matmuls[first:], int64(0)
	return func(stream driver.Stream) {
		for _, m := range matmuls {
			m.B = problem.B.Plus(calls % int64(max(1, g.BCopies)) * g.BCopyPitch)
			p.keep(m.Queue(stream))
		}
		calls++
	}
}

func libraryType(t elem.Type) cublas.DataType {
	return map[elem.Type]cublas.DataType{elem.Float16: cublas.Float16, elem.BFloat16: cublas.BFloat16, elem.Float32: cublas.Float32,
		elem.FP8E4M3: cublas.FP8E4M3}[t]
}

// maxCluster bounds cuBLASLt's clusters where other ranks' kernels wait on the same GPU, and
// is otherwise 0. They leave this rank its share of the SMs, but spread over the GPU's 8
// processing clusters, and a larger cluster than one of those has room for would never start.
func (p *program) maxCluster() int {
	const processingClusters = 8
	info := p.backend.Info()
	if info.Placement != backend.PlacementSharedGPU || p.plan.Flags == 0 && !p.library {
		return 0
	}
	return max(2, int(plan.Pieces(int64(info.Slices), processingClusters)))
}

func (d *device) closeGemmLibrary() {
	if d.blas != 0 {
		d.keep(d.backend.cublas.loaded.Load().Close(d.blas))
		d.free(d.blasWorkspace)
	}
}
