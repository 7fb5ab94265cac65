package cli

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"tsbench/internal/exit"
	"tsbench/internal/nccllog"
	"tsbench/internal/output"
	"tsbench/internal/results"
	"tsbench/internal/sheet/display"
	"tsbench/report"
)

type importFlags struct {
	collective, ranks, label string
	output                   output.Options
	expect                   expectFlags
}

func importCommand(env *environment) *cli.Command {
	var f importFlags
	var l flagList
	l.text(&f.output.CSV, "write a CSV `FILE`; {host} and {run_id} are filled in", "standard output", "csv")
	l.text(&f.output.JSON, "write a JSON `FILE`", "", "json")
	l.toggle(&f.output.Append, "add to the CSV the runs that it lacks", "append")
	l.text(&f.collective, "the test's `NAME`, where a log does not give it", "inferred", "collective")
	l.text(&f.ranks, "`N` ranks, where a log does not list them", "inferred", "ranks", "g")
	l.text(&f.label, "`TEXT` to keep in every row", "", "label")
	l.text(&f.output.Format, "show the rows in this `FORM`, in place of the CSV: table or markdown", "", "format")
	return &cli.Command{
		Name: "import", Category: "Results", Usage: "turn logs of nccl-tests or rccl-tests into tsbench's CSV",
		ArgsUsage: "LOG...", UsageText: "tsbench import LOG... [flags]", Flags: append(l.flags, f.expect.flags("")...),
		Description: `Examples:
  tsbench import all_reduce.log > all_reduce.csv
  tsbench import logs/*.log --csv history.csv --append
  tsbench import all_reduce.log --machine dgx-h100 --format table
  all_gather_perf -b 8 -e 8G -f 2 -g 8 | tsbench import -`,
		Action: func(c *cli.Context) error { return env.importLogs(c.Context, c.Args().Slice(), f) },
	}
}

// importLogs writes nothing unless every log can be read.
func (env *environment) importLogs(ctx context.Context, paths []string, f importFlags) error {
	if len(paths) == 0 {
		return exit.Usagef("import needs a log: name a file, or - for standard input")
	}
	if err := refuseOverwrite(paths, f.output.CSV, f.output.JSON); err != nil {
		return err
	}
	expect, err := env.expectation(f.expect)
	if err != nil {
		return err
	}
	runs, err := env.readLogs(paths, f)
	if err != nil || ctx.Err() != nil {
		return exit.Worst(err, context.Cause(ctx))
	}
	opts := f.output
	if opts.CSV+opts.JSON+opts.Format == "" {
		opts.CSV = "-"
	}
	opts.Stdout = env.stdout
	out, err := openOutputs(opts, runs[0].Machine.Host, runs[0].Run)
	if err != nil {
		return err
	}
	shown := opts.CSV == "-" || opts.JSON == "-" || opts.Format != ""
	known := savedRuns{}
	added, rows := 0, 0
	for _, run := range runs {
		expect.annotate(run.Run, run.Rows)
		if summary := expectedSummary(run.Rows); summary != "" {
			env.note(summary)
		}
		if opts.Append && known.has(output.FillPath(opts.CSV, run.Machine.Host, run.ID), run.ID) {
			env.note(fmt.Sprintf("%s already has run %s, so it is not added again", opts.CSV, run.ID))
		} else if err = out.csv.write(run.Run, run.Rows); err == nil {
			added, rows = added+1, rows+len(run.Rows)
		}
		if err == nil {
			err = out.json.write(run.Run, run.Rows)
		}
		if err == nil && shown {
			err = out.screen.Write(run.Run, inShownOrder(run.Rows, opts.Format))
		}
		if err != nil {
			break
		}
	}
	if err = exit.Worst(err, out.Close()); err == nil && !shown {
		_, err = fmt.Fprintf(env.stdout, "Imported %s in %s.\n", display.Plural(rows, "row"), display.Plural(added, "run"))
	}
	return exit.Worst(err, expect.verdict())
}

// inShownOrder gives a table all of a log's out-of-place rows first.
func inShownOrder(rows []report.Row, format string) []report.Row {
	if format == "" {
		return rows
	}
	without := func(inPlace bool) []report.Row {
		return slices.DeleteFunc(slices.Clone(rows), func(row report.Row) bool { return row.InPlace == inPlace })
	}
	return append(without(true), without(false)...)
}

// readLogs returns at least one run, and none twice.
func (env *environment) readLogs(paths []string, f importFlags) (runs []nccllog.Run, err error) {
	r := &reader{}
	opt := nccllog.Options{Collective: f.collective, Ranks: r.count("--ranks", f.ranks, 1, nccllog.MaxRanks, 0)}
	r.choice("--format", f.output.Format, "table", "markdown")
	if r.err != nil {
		return nil, r.err
	}
	from := map[string]string{}
	for _, path := range paths {
		var log nccllog.Log
		if path == "-" {
			piped := opt
			piped.Time = time.Now()
			log, err = nccllog.Read("standard input", os.Stdin, piped)
		} else {
			log, err = nccllog.ReadFile(path, opt)
		}
		if err != nil {
			return nil, err
		}
		for _, note := range log.Notes {
			env.note(display.OneLine(note))
		}
		for _, run := range log.Runs {
			if first, repeated := from[run.ID]; repeated {
				env.note(fmt.Sprintf("%s repeats a run of %s, which is imported once", path, first))
				continue
			}
			run.Version, run.Label = version, f.label
			for i := range run.Rows {
				run.Rows[i].Version, run.Rows[i].Label = version, f.label
			}
			from[run.ID], runs = path, append(runs, run)
		}
	}
	return runs, nil
}

// savedRuns holds the run ids that each file had when first asked about.
type savedRuns map[string]map[string]bool

func (s savedRuns) has(path, id string) bool {
	if s[path] == nil {
		s[path] = map[string]bool{}
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			// Whether the file can be added to is for the writer to say.
			_, _ = results.Scan(func(row *report.Row) { s[path][row.RunID] = true }, path)
		}
	}
	return s[path][id]
}
