// Package cli holds the commands and their flags, and picks the backend.
package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"tsbench/cuda"
	"tsbench/internal/exit"
	"tsbench/internal/world"
	"tsbench/ops"
	"tsbench/report"
)

// environment is the world outside a command.
type environment struct {
	stdout, stderr io.Writer
	openGPUs       func(cuda.Config) (gpuBackend, error)
	noted          map[string]bool
	args           []string   // the command line, without the program's name
	job            *world.Job // set while this process is one rank of several
}

func commands(env *environment) []*cli.Command {
	var all []*cli.Command
	for _, op := range ops.All() {
		all = append(all, benchmarkCommand(env, op))
	}
	return append(all,
		compareCommand(env),
		runCommand(env),
		importCommand(env),
		reportCommand(env),
		doctorCommand(env),
		predictCommand(env),
		fitCommand(env),
		listCommand(env),
		completionCommand(env),
		manCommand(env),
	)
}

// Main runs a command line, given without the program's name, and returns the
// exit code.
func Main(args []string, stdout, stderr io.Writer) int {
	ctx, stop := untilSignal()
	defer stop()
	env := &environment{stdout: stdout, stderr: stderr,
		openGPUs: func(config cuda.Config) (gpuBackend, error) { return cuda.New(config) }}
	return env.main(ctx, args)
}

func (env *environment) main(ctx context.Context, args []string) int {
	env.args = args
	app := newApp(env, commands(env))
	if len(args) > 0 && args[0] == completeWord {
		fmt.Fprint(env.stdout, complete(app.Commands, args[1:]))
		return int(exit.OK)
	}
	args, err := normalise(app.Commands, args)
	if err == nil {
		err = app.RunContext(ctx, append([]string{app.Name}, args...))
	}
	if err != nil && !errors.As(err, new(silenced)) {
		fmt.Fprintln(env.stderr, "tsbench:", err)
	}
	return int(exit.CodeOf(err))
}

func newApp(env *environment, commands []*cli.Command) *cli.App {
	for _, command := range commands {
		command.HideHelpCommand = true
		command.OnUsageError = func(_ *cli.Context, err error, _ bool) error { return exit.Usagef("%w", err) }
	}
	return &cli.App{
		Name: "tsbench", HelpName: "tsbench", Version: version,
		Usage:     "time GPU collectives, check their results, and catch regressions",
		UsageText: "tsbench COMMAND [flags]",
		Description: `Examples:
  tsbench allgather -M 8192                    one shape, beside NCCL
  tsbench allreduce -b 8 -e 1G --csv out.csv   a sweep of sizes, saved for a notebook
  tsbench alltoall -b 1M --algo all            every algorithm
  tsbench allgather --help                     a command's flags`,
		Commands: commands, Writer: env.stdout, ErrWriter: env.stderr,
		ExitErrHandler: func(*cli.Context, error) {}, // main turns errors into exit codes
	}
}

// untilSignal returns a context that the first SIGINT or SIGTERM ends, with the
// exit code as its cause. A second signal ends the process.
func untilSignal() (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	go func() {
		defer signal.Stop(signals)
		select {
		case s := <-signals:
			if s == syscall.SIGINT {
				cancel(exit.Errorf(exit.Interrupted, "interrupted; finished rows are saved"))
			} else {
				cancel(exit.Errorf(exit.Terminated, "terminated; finished rows are saved"))
			}
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(nil) }
}

// note tells the user something, once, on standard error.
func (env *environment) note(text string) {
	if env.noted == nil {
		env.noted = map[string]bool{}
	}
	if !env.noted[text] {
		fmt.Fprintln(env.stderr, "note:", text)
	}
	env.noted[text] = true
}

// newRun starts a run. Its id sorts by time.
func newRun(label string) report.Run {
	now := time.Now().UTC().Truncate(time.Second)
	id := now.Format("20060102T150405Z") + "-" + strings.ToLower(rand.Text()[:6])
	return report.Run{ID: id, Started: now, Version: version, Label: label}
}
