package ops

import (
	"testing"

	"tsbench/internal/plan"
)

func TestOnlyTsbenchsOwnRowRacesTheBlocksOfASymmetricKernel(t *testing.T) {
	op := Find("allreduce")
	symmetric, _ := op.Algorithm(NCCLSymmetric)
	for standsIn, want := range map[bool]int{false: 2, true: 1} {
		tuning := Tuning{NCCL: plan.LibrarySettings{AnyKernel: standsIn}}
		if got := len(op.Variants(symmetric, Case{Members: 4}, Target{SharedGPU: true}, tuning)); got != want {
			t.Errorf("in place of nccl-tests %v: %d variants, want %d", standsIn, got, want)
		}
	}
}
