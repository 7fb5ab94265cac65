package plan

import "testing"

func TestAMoveInARepeatNeedsAChunk(t *testing.T) {
	for chunk, valid := range map[int64]bool{0: false, 64: true} {
		move := Move{Src: []Ref{{}}, Dst: []Ref{{Buffer: 1}}, Bytes: 128, Chunk: chunk, Tile: 64}
		p := &Program{Buffers: []Buffer{{Bytes: 128}, {Bytes: 128}},
			Lanes: [][]Stream{{{Slices: 1, Steps: []Step{Repeat{Count: 2, Steps: []Step{move}}}}}}}
		if err := Validate(p); (err == nil) != valid {
			t.Errorf("with a chunk of %d: %v", chunk, err)
		}
	}
}
