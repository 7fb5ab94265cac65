package perf

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"tsbench/bench"
	"tsbench/internal/backend"
	"tsbench/internal/exit"
	"tsbench/internal/expect"
	"tsbench/internal/flags"
	"tsbench/internal/host"
	"tsbench/internal/names"
	"tsbench/internal/ncclenv"
	"tsbench/internal/output"
	"tsbench/internal/plan"
	"tsbench/internal/request"
	"tsbench/internal/runner"
	"tsbench/internal/world"
	"tsbench/ops"
	"tsbench/report"
)

// patience is how long the processes of a job may take to arrive before a note says so.
const patience = 30 * time.Second

// A test is one run of a program.
type test struct {
	Program
	options
	variables
	env    *runner.Env
	own    flags.Values // of tsbench's own flags
	launch runner.Launch

	ranks, groupSize int
	groups           []plan.Group
	// status is for a failure that tsbench's own codes do not tell apart. It is 0 for any other.
	status exit.Code
}

func (t *test) onCPU() bool { return strings.EqualFold(t.own["backend"], "host") }

// Run runs the program with the values of its Flags. Its error carries nccl-tests' exit status.
func (p Program) Run(ctx context.Context, env *runner.Env, values flags.Values) error {
	if p.Op() == nil {
		return withStatus(statusNotImplemented, fmt.Errorf("%s has no operation in tsbench: all_gather_perf gives the same result by NCCL's own algorithm", p.Name))
	}
	t, err := p.newTest(env, values)
	if err != nil {
		return Translate(err)
	}
	q, err := t.request(0)
	switch {
	case err != nil:
	case t.launch.StartsProcesses():
		err = env.Supervise(ctx, t.launch, q.Run)
		t.status = statusOfRanks(err)
	default:
		waiting := t.noteLongWait(patience)
		err = env.AsRank(ctx, t.launch, t.timeout, func(ctx context.Context) error {
			waiting.Stop()
			return t.run(ctx, q)
		})
		waiting.Stop()
	}
	if err != nil && t.status != 0 {
		return withStatus(t.status, err)
	}
	return Translate(err)
}

// noteLongWait explains a job whose processes do not all arrive, since by default nothing ends that wait.
func (t *test) noteLongWait(after time.Duration) *time.Timer {
	stderr := t.env.Stderr
	return time.AfterFunc(after, func() {
		fmt.Fprintf(stderr, "note: still waiting for all %d ranks that the launcher's variables, or WORLD_SIZE, promise: "+
			"-T bounds the wait, and --launcher none runs this process alone\n", t.ranks)
	})
}

func (p Program) newTest(env *runner.Env, values flags.Values) (t *test, err error) {
	t = &test{Program: p, env: env, own: flags.Values{}}
	for _, f := range p.ownFlags().Flags {
		if value, given := values[f.Name()]; given {
			t.own[f.Name()] = value
		}
	}
	for name, only := range fixedFlags() {
		if given := t.own[name]; given != "" && !strings.EqualFold(given, only) {
			return nil, exit.Usagef("--%s %s does not go with %s, which has --%[1]s %[4]s: leave it out, or use tsbench %s", name, given, p.Name, only, p.Op().Name)
		}
		delete(t.own, name)
	}
	if t.options, err = p.parseOptions(values); err != nil {
		return nil, err
	}
	if t.variables, err = p.parseVariables(); err != nil {
		return nil, err
	}
	if err := t.conflict(); err != nil {
		return nil, err
	}
	if t.launch, err = runner.Detect(t.own); err != nil {
		return nil, err
	}
	each := t.threads * t.gpus
	if t.own["procs"] != flags.On { // which divides those ranks among processes
		t.launch = t.launch.Holding(each)
	}
	t.ranks = cmp.Or(t.launch.Start().Launched, each)
	if !strings.EqualFold(t.own["launcher"], "none") {
		if err := world.CheckWhole(os.Getenv, t.ranks/each); err != nil {
			return nil, err
		}
	}
	t.groups = t.variables.groups(t.ranks, each)
	if t.groups == nil {
		return nil, withStatus(statusNotImplemented, fmt.Errorf("%s makes groups that are unequal or irregular, which tsbench cannot run: "+
			"use DIV or MOD with a divisor of the %d processes", t.split, t.ranks/each))
	}
	t.groupSize = t.groups[0].Size
	return t, nil
}

// conflict names a setting of nccl-tests that one of tsbench's own flags would silently undo.
func (t *test) conflict() error {
	algo := t.own["algo"]
	notNCCL := algo != "" && (names.IsPlugin(algo) || !strings.HasPrefix(strings.ToLower(algo), ops.NCCL))
	switch {
	case notNCCL && t.loop.GraphLaunches > 0:
		return exit.Usagef("-G captures NCCL's calls, so it does not go with --algo %s: leave one out", algo)
	case notNCCL && t.ctaPolicy >= 0:
		return exit.Usagef("-x is a setting of NCCL, so it does not go with --algo %s: leave one out", algo)
	case algo != "" && t.registration > 0:
		return exit.Usagef("-R %d and --algo %s each choose what is timed: leave one out", t.registration, algo)
	case t.own["devices"] != "" && t.firstDevice >= 0:
		return exit.Usagef("%s and --devices each choose the GPUs: leave one out", deviceVariable)
	}
	for _, name := range []string{"csv", "json"} {
		if t.jsonPath != "" && t.own[name] != "" && output.SamePlace(t.jsonPath, t.own[name]) {
			return exit.Usagef("-J and --%s both name %s, and their formats differ: give each a file of its own", name, t.jsonPath)
		}
	}
	return nil
}

// run refuses what it can before it starts the driver.
func (t *test) run(ctx context.Context, q request.Request) error {
	if err := t.agreeOnVariables(); err != nil {
		return err
	}
	if _, err := t.lines(request.Site{Ranks: t.ranks}); err != nil {
		return err
	}
	checker, err := expect.Parse(t.own, t.env.Note)
	if err != nil {
		return err
	}
	t.env.NoteIgnoredVariables(t.obeyed...)
	for _, note := range t.notes {
		t.env.Note(note)
	}
	out := &table{test: t, run: t.env.NewRun(q.Label), screen: t.env.Stdout, saved: map[report.Case]bool{}}
	opts := t.env.OutputOptions(q.Run)
	opts.Format, opts.CSV, opts.JSON = "", output.FillPath(opts.CSV, host.Name(), "{run_id}"), output.FillPath(opts.JSON, host.Name(), "{run_id}")
	if out.files, err = output.OpenRuns(opts, host.Name(), out.run); err != nil {
		return err
	}
	out.files.Annotate = checker.Annotate
	if opts.CSV == "-" || opts.JSON == "-" {
		out.screen = io.Discard
	} else {
		out.files.Screen = report.NewCSV(io.Discard)
	}
	b, err := t.open(ctx, q)
	if err != nil {
		return err
	}
	if err := out.start(b); err != nil {
		return err
	}
	at := q.SiteOn(b, len(t.env.Nodes()))
	if t.firstDevice >= 0 { // which may differ from one process to the next
		at.Params = nil
	}
	if out.lines, err = t.lines(at); err != nil {
		return err
	}
	for _, l := range out.lines {
		checker.Cases = append(checker.Cases, l.cases()...)
	}
	err = t.measure(ctx, b, q.Config, checker.Cases, out)
	return exit.Worst(out.finish(err), out.files.Close(), checker.Verdict())
}

// open starts the backend, and refuses whatever would let a broken machine pass.
func (t *test) open(ctx context.Context, q request.Request) (backend.Backend, error) {
	t.configureNCCL(q.Machine.Oversubscribe)
	q.PreloadPlugins(t.env.Job)
	m := q.Machine
	m.Loop = t.loop
	b, err := m.Open(ctx, t.env.OpenGPUs, t.env.Job, t.timeout, t.env.Note)
	if err != nil {
		t.status = map[exit.Code]exit.Code{exit.CannotRun: statusCUDA, exit.Usage: statusNotImplemented}[exit.CodeOf(err)]
		return nil, err
	}
	if err := m.Needs.Unmet(b); err != nil || t.onCPU() {
		return b, err
	}
	if info := b.Info(); info.Devices < info.Ranks && !m.Oversubscribe {
		t.status = statusNotImplemented
		return nil, fmt.Errorf("invalid number of GPUs: %d ranks were requested, but only %d GPUs were found for them; --oversubscribe shares GPUs", info.Ranks, info.Devices)
	}
	if _, err := b.Library(); err != nil && t.own["algo"] == "" {
		t.status = statusNCCL
		return nil, fmt.Errorf("NCCL cannot run: %w", err)
	}
	return b, nil
}

// configureNCCL sets what nccl-tests would run with. A value that the user or the site has set wins, as it does there.
func (t *test) configureNCCL(shared bool) {
	if t.onCPU() {
		return
	}
	if t.ctaPolicy >= 0 {
		ncclenv.SetDefault("NCCL_CTA_POLICY", fmt.Sprint(t.ctaPolicy))
	}
	if t.loop.GraphLaunches > 0 && !shared { // NCCL's default, which costs each call of a graph some microseconds
		ncclenv.SetDefault("NCCL_GRAPH_MIXING_SUPPORT", "1")
	}
}

// measure runs the cycles. It runs many at a time, since NCCL starts anew each time.
func (t *test) measure(ctx context.Context, b backend.Backend, config bench.Config, cycle []bench.Case, out *table) error {
	const casesAtATime = 10_000
	for done := 0; t.cycles == 0 || done < t.cycles; {
		cycles := max(1, casesAtATime/len(cycle))
		if t.cycles > 0 {
			cycles = min(cycles, t.cycles-done)
		}
		err := t.env.Measure(ctx, t.Name, b, config, out.run, slices.Repeat(cycle, cycles), out)
		if err := exit.Worst(err, out.unmeasured); err != nil {
			if out.unmeasured != nil && exit.CodeOf(err) == exit.CannotRun && !t.onCPU() {
				t.status = statusNCCL
			}
			return err
		}
		done += cycles
	}
	return nil
}

// everyGPU lists the GPUs of all processes.
func (t *test) everyGPU(own []report.GPU) ([]report.GPU, error) {
	if t.env.Job == nil {
		return own, nil
	}
	all, err := world.Gather(t.env.Job, own)
	return slices.Concat(all...), err
}
