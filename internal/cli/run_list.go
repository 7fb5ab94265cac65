package cli

import (
	"cmp"
	"fmt"
	"strings"
	"text/tabwriter"

	"tsbench/bench"
	"tsbench/cuda"
	"tsbench/internal/sheet/display"
)

// listJobs prints a line for each size. It starts no driver, so that a suite can
// be checked on any machine.
func (env *environment) listJobs(jobs []*job) error {
	var mistakes []error
	for _, j := range jobs {
		if j.ranks = j.machine.Ranks; j.ranks == 0 {
			if j.ranks = cmp.Or(len(j.machine.Devices), max(j.requires.gpus, j.when.gpus)); j.ranks < 2 {
				j.ranks = cuda.SharedRanks
			}
			env.note("a dry run does not look at the machine, so it assumes the ranks: give them with -g")
		}
		var placed []string
		if j.machine.Devices != nil {
			placed = []string{j.machine.devicesParam()}
		}
		var err error
		if j.work, err = j.casesFor(j.ranks, placed...); err != nil {
			mistakes = append(mistakes, fmt.Errorf("%s: %s: %w", j.where(), j.op.Name, err))
		}
	}
	if err := cmp.Or(suiteError(mistakes), env.dropRepeats(jobs)); err != nil {
		return err
	}
	table := tabwriter.NewWriter(env.stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "line\top\tsize\tdata\tranks\talgorithms")
	rows := 0
	for _, j := range jobs {
		for _, c := range j.work {
			fmt.Fprintln(table, j.listing(c))
			rows += len(c.Algos)
		}
	}
	fmt.Fprintf(table, "At most %s.\n", display.Plural(rows, "row"))
	return table.Flush()
}

func (j *job) listing(c bench.Case) string {
	id := c.Identity(bench.Algo{}, j.ranks)
	size, place := display.Size(c.Bytes), ""
	if c.K > 0 {
		size = fmt.Sprintf("%d x %d x %d", c.M, c.N, c.K)
	} else if c.M > 0 {
		size += fmt.Sprintf(" (%d x %d)", c.M, c.N)
	}
	if c.InPlace {
		place = "in-place"
	}
	var algos []string
	for _, algo := range c.Algos {
		algos = append(algos, algo.Variant())
	}
	return fmt.Sprintf("%d\t%s\t%s\t%s\t%d\t%s", j.line, id.Op, size, display.Join(" ", id.DType, id.RedOp, place, id.Params), j.ranks,
		display.Join(" ", strings.Join(algos, ", "), j.requires.remark("requires"), j.when.remark("when")))
}
