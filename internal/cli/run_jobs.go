package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"tsbench/bench"
	"tsbench/configs"
	"tsbench/internal/backend"
	"tsbench/internal/exit"
	"tsbench/internal/suite"
	"tsbench/ops"
)

// fitKey is the one key of a case that is no flag. It rounds split dimensions to fit the ranks.
const fitKey = "fit"

// A job is one command line of a suite.
type job struct {
	*request
	suite          string
	line           int
	requires, when condition
	fit            bool

	// These are set once the machine is known.
	backend backend.Backend // nil if it did not open
	ranks   int
	work    []bench.Case
	unmet   error // the reason why the job is skipped
	failure error // or why it cannot run
}

func (j *job) where() string { return fmt.Sprintf("%s:%d", j.suite, j.line) }

// casesFor returns what the job asks of a number of ranks.
func (j *job) casesFor(ranks int, placed ...string) ([]bench.Case, error) {
	q := *j.request
	members := int64(cmp.Or(q.config.GroupSize, ranks))
	if j.fit && q.op.Primitive != nil && members == 1 { // it has no one to work with
		return nil, nil
	}
	q.sizes.fit = j.fit
	return q.cases(ranks, placed...)
}

// suiteText prefers a built-in suite to a file of its name, which "./" selects.
func suiteText(name string) ([]byte, error) {
	if text, builtIn := configs.Suite(strings.ToLower(name)); builtIn {
		return text, nil
	}
	if _, err := os.Stat(name); errors.Is(err, fs.ErrNotExist) {
		return nil, exit.Usagef("%s is neither a file nor a built-in suite: %s", name, suite.Hint(name, configs.Suites()))
	}
	return suite.ReadFile(name)
}

// readJobs reads the leader's suite, and checks it as far as is possible without a machine.
func (env *environment) readJobs(name string, f *runFlags) (_ []*job, err error) {
	var text []byte
	if env.leads() {
		if text, err = suiteText(name); err != nil {
			return nil, err
		}
	}
	if text, err = fromLeader(env, text); err != nil {
		return nil, err
	}
	b := &jobBuilder{suite: name, flags: f}
	_, err = suite.Parse(name, text, suite.Options{
		Commands: suiteCommands(), Overrides: f.overrides, Check: b.add,
		RunFlags: append(slices.DeleteFunc(wholeRunFlags(), func(name string) bool { return name == "require" }),
			"procs", "launcher", "rendezvous", "node", "per-rank"),
		Require: func(word string) error {
			_, err := readCondition(word)
			return err
		},
	})
	return b.jobs, err
}

// rivalFlags gives, for each flag, those that say the same thing in another way.
func rivalFlags() map[string][]string {
	const shape, sweep = "M N K", "b e f i"
	rivals := map[string][]string{}
	for _, pair := range [][2]string{
		{shape, sweep}, {"matrix", shape + " " + sweep + " skew"}, {"f", "i"}, {"model", "N K"}, {"preset", "tokens"},
	} {
		for a := range strings.FieldsSeq(pair[0]) {
			for b := range strings.FieldsSeq(pair[1]) {
				rivals[a], rivals[b] = append(rivals[a], b), append(rivals[b], a)
			}
		}
	}
	return rivals
}

// suiteCommands describes the benchmarks from their own flags.
func suiteCommands() (commands []suite.Command) {
	replaces := rivalFlags()
	for _, op := range ops.All() {
		c := suite.Command{Name: op.Name, Algorithms: []string{ops.Auto, "all"}}
		for _, algorithm := range op.Algorithms() {
			c.Algorithms = append(c.Algorithms, algorithm.Name)
		}
		for _, known := range new(benchmarkFlags).of(op) {
			if name := known.Names()[0]; !slices.Contains(wholeRunFlags(), name) {
				c.Flags = append(c.Flags, suite.Flag{Names: known.Names(), Switch: !takesValue(known),
					Joined: name == "algo" || name == "devices" || name == "comm-sms", Replaces: replaces[name]})
			}
		}
		c.Flags = append(c.Flags, suite.Flag{Names: []string{fitKey}, Switch: true})
		commands = append(commands, c)
	}
	return commands
}
