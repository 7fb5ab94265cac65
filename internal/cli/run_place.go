package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"tsbench/bench"
	"tsbench/internal/backend"
	"tsbench/internal/exit"
	"tsbench/report"
)

// A placer opens each machine that a suite asks for, once.
type placer struct {
	env    *environment
	whole  machineRequest // as the command line gives it
	opened map[string]opened
	tested map[string]error // why a condition is unmet, by machine and condition
}

type opened struct {
	backend backend.Backend
	err     error
}

// place gives each job its backend and its work. Its error ends the run.
func (env *environment) place(ctx context.Context, jobs []*job, whole machineRequest) error {
	p := &placer{env, whole, map[string]opened{}, map[string]error{}}
	var mistakes []error
	for _, j := range jobs {
		mistake, err := p.place(ctx, j)
		if err != nil {
			return err
		}
		mistakes = append(mistakes, mistake)
	}
	if err := cmp.Or(suiteError(mistakes), env.dropRepeats(jobs)); err != nil {
		return err
	}
	return env.agreeOnWork(jobs)
}

func (p *placer) open(ctx context.Context, m machineRequest, j *job) (backend.Backend, error) {
	key := fmt.Sprint(m.Config)
	if _, ok := p.opened[key]; !ok {
		b, err := p.env.openBackend(ctx, m, j.config.Timeout)
		p.opened[key] = opened{b, err}
	}
	return p.opened[key].backend, p.opened[key].err
}

// unmet returns the reason why some rank does not meet c, or nil.
func (p *placer) unmet(c condition, b backend.Backend) (reason, err error) {
	key := fmt.Sprintf("%p %v", b, c)
	reason, known := p.tested[key]
	if !known {
		reason, err = p.env.onAnyRank(c.unmetOn(b, p.env.nodes()))
		p.tested[key] = reason
	}
	return reason, err
}

// backendFor fails for a job that asks for other ranks than there are processes.
func (p *placer) backendFor(ctx context.Context, j *job) (backend.Backend, error) {
	if all := p.env.job; all != nil && j.machine.Ranks != all.Size() {
		j.unmet = fmt.Errorf("%d ranks are required, and %d were started", j.machine.Ranks, all.Size())
		return nil, j.unmet
	}
	return p.open(ctx, j.machine, j)
}

// place returns a mistake in the job, or an error that no job could get past.
func (p *placer) place(ctx context.Context, j *job) (mistake, err error) {
	b, failure := p.backendFor(ctx, j)
	var placed []string
	switch j.nodes = p.env.nodes(); {
	case failure == nil:
		j.backend, j.ranks, placed = b, b.Info().Ranks, j.machine.params(b)
		if remark := j.sizes.fitTo(b, j.op); remark != "" {
			p.env.note(fmt.Sprintf("%s: %s", j.where(), remark))
		}
	case ctx.Err() != nil, exit.CodeOf(failure) == exit.Timeout:
		return nil, failure
	default:
		// The job may want more GPUs than there are, which its requirements foresee.
		if b, err = p.open(ctx, p.whole, j); err != nil {
			return nil, err
		}
		j.ranks = cmp.Or(j.machine.Ranks, len(j.machine.Devices), b.Info().Ranks)
	}
	lacking, err1 := p.unmet(condition{requirements: p.whole.needs}, b)
	unwanted, err2 := p.unmet(j.when, b)
	unmet, err3 := p.unmet(j.requires, b)
	switch err := cmp.Or(err1, err2, err3); {
	case err != nil:
		return nil, err
	case lacking != nil:
		return nil, fmt.Errorf("--require: %w", lacking)
	case unwanted != nil:
		p.env.note(fmt.Sprintf("some cases are left out: %v", unwanted))
		j.unmet = nil
		return nil, nil //nolint:nilerr // a case that is not wanted here is no mistake
	}
	if j.unmet = cmp.Or(unmet, j.unmet); j.unmet == nil {
		j.failure = failure
	}
	if j.work, mistake = j.casesFor(j.ranks, placed...); mistake == nil {
		return nil, nil
	}
	if reason := cmp.Or(j.unmet, j.failure); reason != nil { // it was written for another machine
		p.env.note(fmt.Sprintf("%s: %s does not run: %v", j.where(), j.op.Name, reason))
		return nil, nil
	}
	return fmt.Errorf("%s: %s: %w", j.where(), j.op.Name, mistake), nil
}

// suiteError lists the first few different mistakes, or is nil without any.
func suiteError(mistakes []error) error {
	const most = 20
	var lines []string
	for _, mistake := range mistakes {
		if mistake != nil && len(lines) < most && !slices.Contains(lines, mistake.Error()) {
			lines = append(lines, mistake.Error())
		}
	}
	if lines == nil {
		return nil
	}
	return exit.Usagef("%s", strings.Join(lines, "\n"))
}

// dropRepeats leaves each case to the first job that runs it. It refuses two that
// would measure one case in different ways, since their rows could not be told apart.
func (env *environment) dropRepeats(jobs []*job) error {
	idle := func(j *job) int {
		if j.unmet != nil {
			return 1
		}
		return 0
	}
	owners := map[report.Case]*job{}
	var mistakes []error
	for _, j := range slices.SortedStableFunc(slices.Values(jobs), func(a, b *job) int { return idle(a) - idle(b) }) {
		var kept []bench.Case
		for _, c := range j.work {
			asked := len(c.Algos)
			c.Algos = slices.DeleteFunc(slices.Clone(c.Algos), func(algo bench.Algo) bool {
				id := c.Identity(algo, j.ranks)
				first, repeated := owners[id]
				switch {
				case !repeated:
					owners[id] = j
				case j.unmet == nil && method(first) != method(j):
					mistakes = append(mistakes, fmt.Errorf("%s: %s repeats a case of line %d with other timing or checking, "+
						"and a run has each case once: make it a run of its own", j.where(), j.op.Name, first.line))
				case j.unmet == nil && first.line != j.line:
					env.note(fmt.Sprintf("%s repeats cases of line %d, which run once", j.where(), first.line))
				}
				return repeated
			})
			if len(c.Algos) == asked || slices.ContainsFunc(c.Algos, func(algo bench.Algo) bool { return !algo.Optional }) {
				kept = append(kept, c)
			}
		}
		j.work = kept
	}
	return suiteError(mistakes)
}

// method is the settings that change a measurement but not its case.
func method(j *job) string {
	c := j.config
	return fmt.Sprint(c.Samples, c.Inner, c.Warmup, c.Rounds, c.Seed, c.Inject, cmp.Or(c.Clock, backend.ClockGraph))
}
