package cli

import (
	"fmt"
	"os"
	"path/filepath"

	"tsbench/internal/exit"
	"tsbench/internal/output"
	"tsbench/internal/results"
	"tsbench/report"
)

// refuseOverwrite refuses an output that is also an input.
func refuseOverwrite(inputs []string, targets ...string) error {
	for _, target := range targets {
		for _, input := range inputs {
			if output.IsFile(target) && output.SamePlace(input, target) {
				return exit.Usagef("%s is both read and written: give the output another name", target)
			}
		}
	}
	return nil
}

// holdsResults guards the nights in a folder, and any other run named by mistake.
func holdsResults(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	_, err := results.Scan(func(*report.Row) {}, path)
	return err == nil
}

// tryDirectory makes the folder of a dump, if one is asked for, and shows that it can be written.
func tryDirectory(dir string) error {
	if dir == "" {
		return nil
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	return output.Probe(filepath.Join(dir, "rank0.out.npy"))
}

// save writes what render returns to a file, or to standard output for "-".
func (env *environment) save(path string, render func() ([]byte, error)) error {
	data, err := render()
	if path == "-" {
		if path = "standard output"; err == nil {
			_, err = env.stdout.Write(data)
		}
	} else if err == nil {
		err = output.Replace(path, data)
	}
	if err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return nil
}
