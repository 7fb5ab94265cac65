package cli

import (
	"errors"
	"io"
	"strings"

	"tsbench/internal/host"
	"tsbench/internal/output"
	"tsbench/report"
)

// outputs is an output.Sink for several runs: {host} and {run_id} in a path are
// filled in for each.
type outputs struct {
	csv, json fileOutput
	screen    report.Writer
	expect    *expectation // nil where Write is not used
}

// openOutputs tries the paths that first would have, and changes no file.
func openOutputs(opts output.Options, host string, first report.Run) (*outputs, error) {
	if _, err := output.Open(opts, host, first.ID); err != nil {
		return nil, err
	}
	o := &outputs{}
	if output.IsFile(opts.CSV) {
		o.csv.opts, opts.CSV, opts.Append = output.Options{CSV: opts.CSV, Append: opts.Append}, "", false
	}
	if output.IsFile(opts.JSON) {
		o.json.opts, opts.JSON = output.Options{JSON: opts.JSON}, ""
	}
	var err error
	o.screen, err = output.Open(opts, host, first.ID)
	return o, err
}

// suiteOutputs names files after this host, as a benchmark does, since a job's list of
// nodes can be too long for a name.
func (env *environment) suiteOutputs(opts output.Options, perRank bool, first report.Run) (*outputs, error) {
	opts.CSV, opts.JSON = output.FillPath(opts.CSV, host.Name(), "{run_id}"), output.FillPath(opts.JSON, host.Name(), "{run_id}")
	o, err := openOutputs(opts, host.Name(), first)
	if err != nil {
		return nil, err
	}
	o.screen = env.watchStragglers(o.screen, perRank)
	return o, nil
}

func (o *outputs) Write(run report.Run, rows []report.Row) error {
	if o.expect != nil {
		o.expect.annotate(run, rows)
	}
	return errors.Join(o.csv.write(run, rows), o.json.write(run, rows), o.screen.Write(run, rows))
}

func (o *outputs) Close() error { return errors.Join(o.csv.close(), o.json.close(), o.screen.Close()) }

// fileOutput is the files that one path stands for. Its zero value is none.
type fileOutput struct {
	opts  output.Options
	sinks map[string]*output.Sink // by filled path
}

func (f *fileOutput) write(run report.Run, rows []report.Row) error {
	pattern := f.opts.CSV + f.opts.JSON
	if pattern == "" {
		return nil
	}
	path := output.FillPath(pattern, run.Machine.Host, run.ID)
	if f.sinks[path] == nil {
		if f.sinks == nil || strings.Contains(pattern, "{run_id}") { // the last run's file is finished
			if err := f.close(); err != nil {
				return err
			}
			f.sinks = map[string]*output.Sink{}
		}
		f.opts.Stdout = io.Discard
		sink, err := output.Open(f.opts, run.Machine.Host, run.ID)
		if err != nil {
			return err
		}
		f.sinks[path] = sink
	}
	return f.sinks[path].Write(run, rows)
}

func (f *fileOutput) close() (err error) {
	for _, sink := range f.sinks {
		err = errors.Join(err, sink.Close())
	}
	return err
}
