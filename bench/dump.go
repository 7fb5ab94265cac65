package bench

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"tsbench/internal/npy"
	"tsbench/ops"
)

const dumpPieceBytes = 8 << 20

// dump writes each rank's inputs, or its outputs. It is collective.
func (t *trial) dump(outputs bool) (err error) {
	if t.DumpDir == "" {
		return nil
	}
	arrays, out := t.c.Op.Arrays(t.c.Case, t.member)
	if outputs {
		arrays = out
	}
	for i := 0; i < len(arrays) && err == nil; i++ {
		err = t.writeArray(filepath.Join(t.DumpDir, fmt.Sprintf("rank%d.%s.npy", t.world.Rank(), arrays[i].Name)), arrays[i])
	}
	if err = t.agree(err); err != nil {
		return refusal{fmt.Errorf("--dump: %w", err)}
	}
	return nil
}

func (t *trial) writeArray(path string, a ops.Array) (err error) {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	rows, width := int64(1), a.Type.Size() // without a pitch, each element is a row
	for _, n := range a.Shape {
		rows *= n
	}
	if a.Pitch > 0 {
		rows, width = a.Shape[0], width*a.Shape[1]
	}
	pitch := cmp.Or(a.Pitch, width)
	each := max(1, min(rows, dumpPieceBytes/pitch))
	buffer := make([]byte, each*pitch)
	array, err := npy.NewWriter(file, a.Type, a.Shape...)
	for first := int64(0); first < rows && err == nil; first += each {
		count := min(each, rows-first)
		err = t.device.Read(t.buffers[a.Buffer].Offset+a.Offset+first*pitch, buffer[:(count-1)*pitch+width])
		for row := int64(1); row < count && pitch > width; row++ {
			copy(buffer[row*width:], buffer[row*pitch:][:width])
		}
		if err == nil {
			err = array.Append(buffer[:count*width])
		}
		t.pulse.Beat()
	}
	return err
}
