package ops

import (
	"testing"

	"tsbench/internal/plan"
)

func TestTilesOnASharedGPU(t *testing.T) {
	for _, test := range []struct {
		op, algorithm string
		members, kib  int
		ctas, tileKiB int
	}{
		{"allgather", "pull", 4, 1024, 32, 32}, // 33 tiles of 31.5 KiB would become 36
		{"allgather", "pull", 4, 256, 16, 16},
		{"reducescatter", "pull", 4, 512, 16, 8},
		{"reducescatter", "pull", 4, 4096, 32, 32},
		{"reducescatter", "pull", 4, 5120, 32, 40},
		{"reducescatter", "pull", 2, 5120, 66, 20},
		{"reducescatter", "pull", 4, 16384, 33, 32}, // the CTAs race for these
		{"allreduce", "two-shot", 4, 1024, 16, 16},
		{"allreduce", "two-shot", 4, 2048, 32, 16},
		{"allreduce", "two-shot", 8, 512, 8, 8},
	} {
		op := Find(test.op)
		algorithm, _ := op.Algorithm(test.algorithm)
		p, _ := op.Plan(algorithm, Case{Members: test.members, Bytes: int64(test.kib) << 10}, Target{Slices: 132 / test.members, SharedGPU: true}, Tuning{})
		if tile := p.Lanes[0][0].Steps[2].(plan.Move).Tile; p.Slices() != test.ctas || tile != int64(test.tileKiB)<<10 {
			t.Errorf("%+v: got %d CTAs and tiles of %d", test, p.Slices(), tile)
		}
	}
}
