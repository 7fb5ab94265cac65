package cli

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"tsbench/internal/exit"
	"tsbench/internal/fit"
	"tsbench/internal/output"
	"tsbench/internal/profile"
	"tsbench/internal/results"
	"tsbench/internal/sheet/display"
)

type fitFlags struct {
	profileFlags
	path, first, holdOut string
	score                bool
}

func fitCommand(env *environment) *cli.Command {
	var f fitFlags
	var l flagList
	l.text(&f.path, "the YAML `FILE` to write; - is standard output", "none: only show the fit", "output", "o")
	f.add(&l, "start from this `MACHINE`", "by the GPU's name")
	l.text(&f.first, "use only rows of this `SIZE` and up", "all", "b", "minbytes")
	l.text(&f.holdOut, "keep these `RANKS` out of the fit, and test on them: 4,8", "", "hold-out")
	l.toggle(&f.score, "fit nothing: show the machine's error on the rows as it stands", "score")
	return &cli.Command{
		Name: "fit", Category: "Machine", Usage: "calibrate a machine profile on results or logs, and show its error",
		ArgsUsage: "FILE...", UsageText: "tsbench fit FILE... [-o machine.yaml] [flags]", Flags: l.flags,
		Description: `Each FILE is a CSV, a JSON, a log of nccl-tests or a folder of them.

Examples:
  tsbench fit sweep.csv -o machine.yaml
  tsbench fit logs/ --machine dgx-h100 --hold-out 16 -o cluster.yaml
  tsbench fit all_reduce.log --score -b 32M`,
		Action: func(c *cli.Context) error { return env.fit(c.Context, c.Args().Slice(), f) },
	}
}

func (env *environment) fit(ctx context.Context, paths []string, f fitFlags) error {
	r := &reader{}
	least := r.size("-b", f.first)
	held := list(r, "--hold-out", f.holdOut, func(item string) int { return r.count("--hold-out", item, 1, profile.MostRanks, 0) })
	switch {
	case len(paths) == 0:
		r.failf("fit needs measurements: name a CSV, a JSON, a log or a folder of them")
	case f.score && f.path+f.holdOut != "":
		r.failf("--score fits nothing, so it has no use for -o or --hold-out: leave one out")
	case f.path != "" && holdsResults(f.path):
		r.failf("-o %s would put a profile in place of results: give a name that ends in .yaml", f.path)
	}
	if err := cmp.Or(r.err, refuseOverwrite(append([]string{f.topo}, paths...), f.path)); err != nil {
		return err
	}
	if output.IsFile(f.path) {
		if err := output.Probe(f.path); err != nil {
			return err
		}
	}
	start, samples, err := env.fitInput(paths, f, least)
	if err != nil {
		return err
	}
	if f.score {
		_, err := fmt.Fprint(env.stdout, scoreText(start, samples))
		return err
	}
	split := fit.Divide(samples, held)
	switch {
	case len(split.Fitted) == 0:
		return exit.Usagef("--hold-out %s leaves no row to fit: name fewer rank counts", f.holdOut)
	case len(split.Ranks) == 0 && held != nil:
		return exit.Usagef("--hold-out %s matches no row: name a rank count that the rows have, such as %d", f.holdOut, samples[0].Ranks)
	}
	fitted, changes, err := fit.Calibrate(ctx, start, split.Fitted)
	if err != nil {
		return err
	}
	for _, note := range fitDoubts(changes) {
		env.note(note)
	}
	return env.saveFit(f.path, fitted, fitText(start, fitted, changes, split))
}

// fitInput returns the profile to start from, and at least one sample.
func (env *environment) fitInput(paths []string, f fitFlags, least int64) (*profile.Profile, []fit.Sample, error) {
	set, err := results.Load(paths...)
	if err != nil {
		return nil, nil, err
	}
	device, err := fit.Device(set.Runs)
	if err != nil {
		return nil, nil, exit.Usagef("%w", err)
	}
	p, err := env.profileFor(f.profileFlags, device)
	switch {
	case err != nil:
		return nil, nil, err
	case p == nil && f.score:
		return nil, nil, exit.Usagef("no built-in machine has the GPU %q, so there is nothing to score: add --machine", device)
	case p == nil:
		if p, err = fit.Guess(set.Runs); err != nil {
			return nil, nil, err
		}
		env.note(fmt.Sprintf("no built-in machine has the GPU %q, so the fit starts from %s: check the values that stay estimates", device, p.Name))
		if err := env.applyTopology(p, f.topo); err != nil {
			return nil, nil, err
		}
	}
	samples, notes := fit.Samples(p, set.Runs, least)
	for _, note := range append(set.Notes, notes...) {
		env.note(display.OneLine(note))
	}
	if len(samples) == 0 {
		return nil, nil, exit.Usagef("no row can be fitted: give times measured on GPUs, of %s or more", display.Size(max(least, 1)))
	}
	for _, s := range samples {
		if s.Nodes > p.Nodes && s.Nodes*p.GPUsPerNode <= profile.MostRanks {
			p.Nodes = s.Nodes
			p.Credit("the most in the rows", "nodes")
		}
	}
	if device != "" && !p.Describes(device) {
		p.Devices = strings.Split(device, ",")
	}
	return p, samples, nil
}

func (env *environment) saveFit(path string, p *profile.Profile, summary string) error {
	out := env.stdout
	if path == "-" || path != "" && output.IsStream(path, env.stdout) {
		p.Name, out = p.Name+"-fitted", env.stderr
		if _, err := env.stdout.Write(p.YAML()); err != nil {
			return err
		}
	} else if path != "" {
		p.Name = strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
		if err := output.Replace(path, p.YAML()); err != nil {
			return fmt.Errorf("writing %s: %w", path, err)
		}
		summary += "\nWrote " + path + "\n"
	}
	_, err := fmt.Fprint(out, summary)
	return err
}
