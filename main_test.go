package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// BenchmarkStart times whole processes that a person waits for. TSBENCH names the
// program, such as a package's. Without it, one is built.
func BenchmarkStart(b *testing.B) {
	program := os.Getenv("TSBENCH")
	if program == "" {
		program = filepath.Join(b.TempDir(), "tsbench")
		if output, err := exec.Command("go", "build", "-o", program, ".").CombinedOutput(); err != nil {
			b.Fatalf("%v: %s", err, output)
		}
	}
	for _, args := range [][]string{{"--help"}, {"allgather", "--help"}, {"__complete", "allg"}} {
		b.Run(args[0], func(b *testing.B) {
			for b.Loop() {
				if output, err := exec.Command(program, args...).Output(); err != nil || !bytes.Contains(output, []byte("allgather")) {
					b.Fatalf("%v: %s", err, output)
				}
			}
		})
	}
}
