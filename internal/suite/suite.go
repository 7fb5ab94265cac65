// Package suite reads a YAML list of benchmarks and expands it into commands.
//
// It knows the file's structure but no flag's meaning. The caller describes its
// commands, and parses each expanded case as it would a command line.
package suite

import (
	"fmt"

	"tsbench/internal/exit"
	"tsbench/internal/sheet"
)

const (
	maxBytes = 1 << 20
	maxCases = 100_000
)

// Options say what a suite may hold.
type Options struct {
	Commands []Command
	// RunFlags apply to a whole run, so they belong on the command line.
	RunFlags []string
	// Overrides win over the file, in every case whose command has the flag.
	Overrides []Setting
	// Require checks one requirement, such as "gpus=8".
	Require func(string) error
	// Check is called for each expanded case, in order. Its error is reported at
	// the case's line.
	Check func(Case) error
}

// Command is a value of the key "op".
type Command struct {
	Name  string
	Flags []Flag
	// Algorithms holds all that its flag "algo" takes.
	Algorithms []string
}

// Flag is a key of a case.
type Flag struct {
	Names  []string // the first is the one that Setting uses
	Switch bool     // it is true or false
	// Joined marks a flag whose one value is a list, so that a list does not
	// multiply the case.
	Joined bool
	// Replaces names the flags that cannot stand beside this one. Their defaults
	// give way to it.
	Replaces []string
}

// Case is one command line.
type Case struct {
	Line     int
	Op       string
	Settings []Setting
	// Requires and When hold requirements as --require spells them. Where one of
	// Requires is unmet the case is skipped; where one of When is, it is left out.
	Requires, When []string
}

// Setting is a flag and its value.
type Setting struct{ Flag, Value string }

// Args returns the arguments that follow the command's name.
func (c Case) Args() []string {
	var args []string
	for _, s := range c.Settings {
		dashes := "--"
		if len(s.Flag) == 1 {
			dashes = "-"
		}
		args = append(args, dashes+s.Flag+"="+s.Value)
	}
	return args
}

// ReadFile returns the text of the suite at path. Every error has the code exit.Usage.
func ReadFile(path string) ([]byte, error) {
	text, err := sheet.ReadFile(path, maxBytes)
	if err != nil {
		return nil, exit.Usagef("%s: %w", path, err)
	}
	return text, nil
}

// Parse reads a suite that messages call name. Its error lists all that is
// wrong with the file, by line, and has the code exit.Usage.
func Parse(name string, data []byte, opt Options) ([]Case, error) {
	text, err := sheet.Decode(data)
	if err == nil && len(data) > maxBytes {
		err = fmt.Errorf("the file is over the limit of %d MiB", maxBytes>>20)
	}
	if err != nil {
		return nil, exit.Usagef("%s: %w", name, err)
	}
	r := &reader{Options: opt, keys: keysOf(opt.Commands), budget: nodeBudget}
	var cases []Case
	if root := r.load(string(text)); root != nil {
		cases = r.expand(r.file(root))
	}
	if err := r.problems.report(name); err != nil {
		return nil, err
	}
	return cases, nil
}
