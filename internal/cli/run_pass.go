package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"tsbench/bench"
	"tsbench/internal/exit"
	"tsbench/internal/host"
	"tsbench/report"
)

// A pass is one run of a suite.
type pass struct {
	ledger
	env    *environment
	strict bool
	errs   []error // of jobs, where rows may not show them
}

// runJobs goes on after a job fails. Its error is one that no job could get past.
func (p *pass) runJobs(ctx context.Context, jobs []*job) error {
	jobs = slices.DeleteFunc(slices.Clone(jobs), func(j *job) bool { return len(j.work) == 0 && cmp.Or(j.unmet, j.failure) == nil })
	for len(jobs) > 0 {
		// Jobs that differ only in their cases share ranks, whose start can take seconds.
		n := 1
		for n < len(jobs) && alike(jobs[0], jobs[n]) {
			n++
		}
		var err error
		switch j := jobs[0]; {
		case j.unmet != nil:
			if err = p.settle(j, report.StatusSkipped, j.unmet); p.strict && len(j.work) == 0 {
				p.errs = append(p.errs, fmt.Errorf("--strict: %s was skipped: %w", j.where(), j.unmet))
			}
		case j.failure != nil:
			err = p.settle(j, report.StatusError, j.failure)
			p.errs = append(p.errs, fmt.Errorf("%s could not run: %s", j.where(), j.failure.Error())) // without its exit code
		default:
			err = p.runTogether(ctx, jobs[:n])
		}
		if err != nil {
			return err
		}
		jobs = jobs[n:]
	}
	return context.Cause(ctx)
}

func alike(a, b *job) bool {
	return cmp.Or(a.unmet, a.failure, b.unmet, b.failure) == nil &&
		fmt.Sprint(a.machine.Config, a.config) == fmt.Sprint(b.machine.Config, b.config)
}

// runTogether measures what jobs have left. If that ends early, it gives each a
// turn alone, so that a failure is blamed on the right one.
func (p *pass) runTogether(ctx context.Context, jobs []*job) error {
	var cases []bench.Case
	for _, j := range jobs {
		cases = append(cases, p.pending(j)...)
	}
	if len(cases) == 0 {
		return nil
	}
	q, op := *jobs[0].request, *jobs[0].op
	q.op, op.Name = &op, jobs[0].suite // the progress bar's title
	b := &countingBackend{Backend: jobs[0].backend}
	err := p.env.measure(ctx, &q, b, p.run, cases, &p.ledger)
	if errors.Is(err, bench.ErrAllSkipped) {
		err = nil
	}
	switch {
	case err == nil:
		return p.keepStep(nil)
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case p.writeError() != nil:
		return p.writeError()
	case b.open.Load() > 0: // they would disturb whatever ran next
		return fmt.Errorf("%w; the ranks are stuck, so the suite stops here", err)
	}
	if fatal := p.keepStep(err); fatal != nil {
		return fatal
	}
	p.errs = append(p.errs, err)
	for _, j := range jobs {
		var fatal error
		switch {
		case p.timedOut(j):
			fatal = p.settle(j, report.StatusSkipped, errors.New("not tried, since an earlier row of its sweep timed out"))
		case len(jobs) == 1:
			fatal = p.settle(j, report.StatusError, err)
		default:
			fatal = p.runTogether(ctx, []*job{j})
		}
		if fatal != nil {
			return fatal
		}
	}
	return nil
}

// keepStep lets processes go on only if a measurement ended alike in all of them.
// Otherwise their exchanges would no longer pair up.
func (p *pass) keepStep(outcome error) error {
	if p.env.job == nil {
		return nil
	}
	if exit.CodeOf(outcome) == exit.Timeout {
		return outcome
	}
	other, err := p.env.dissenter(fmt.Sprint(exit.CodeOf(outcome), p.tally()))
	if other == "" && err == nil {
		return nil
	}
	return exit.Worst(outcome, cmp.Or(err, fmt.Errorf("%s fell out of step with rank 0, so the suite stops here", other)))
}

// settle gives a row with a status to each of a job's cases that has none.
func (p *pass) settle(j *job, status report.Status, reason error) error {
	run := p.run
	run.Machine = host.ThisMachine()
	run.Machine.Host = p.env.hosts()
	row := report.Row{RunID: run.ID, Timestamp: time.Now().UTC().Truncate(time.Second), Version: run.Version, Label: run.Label,
		Status: status, Note: reason.Error()}
	if j.backend != nil {
		info := j.backend.Info()
		run.Machine = j.backend.Machine()
		row.Backend, row.Placement, row.Device, row.Driver = info.Name, info.Placement, info.Device, run.Machine.Driver
	} else if known := p.machine(); known.Host != "" {
		run.Machine = known
	}
	row.Host = run.Machine.Host
	for _, c := range p.pending(j) {
		var rows []report.Row
		for _, algo := range c.Algos {
			if !algo.Optional {
				row.Case, row.Variant = c.Identity(algo, j.ranks), algo.Variant()
				rows = append(rows, row)
			}
		}
		if err := p.Write(run, rows); err != nil {
			return err
		}
	}
	return nil
}

// verdict is the error that the pass calls for. Skipped rows count only once it
// is complete.
func (p *pass) verdict(complete bool) error {
	errs := []error{p.blame(report.StatusWrong, exit.Wrong, "wrong data in"),
		p.blame(report.StatusTimeout, exit.Timeout, "a timeout in"), p.blame(report.StatusError, exit.CannotRun, "could not run")}
	if complete && p.strict {
		errs = append(errs, p.blame(report.StatusSkipped, exit.CannotRun, "--strict: skipped"),
			p.blame(report.StatusUnchecked, exit.CannotRun, "--strict: did not check"))
	}
	errs = append(errs, p.errs...)
	if complete && !p.timedAny() {
		errs = append(errs, p.blame(report.StatusSkipped, exit.CannotRun, "every case was skipped, such as"),
			errors.New("no case of the suite suits this machine"))
	}
	return exit.Worst(errs...)
}
