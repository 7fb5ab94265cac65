// Package nccllog turns the output of nccl-tests and rccl-tests into rows.
//
// Reading has two stages. The text and JSON readers each produce sweeps: what
// the log says, uninterpreted. Then identify settles each sweep's collective
// and ranks, and convert makes the rows.
package nccllog

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"tsbench/internal/exit"
	"tsbench/report"
)

const (
	maxFileBytes = 1 << 30
	// maxLines bounds memory: a result line of 100 bytes becomes 1 KB of rows.
	maxLines = 1_000_000
)

// Options supplies what a log may leave out. What the log says comes first.
type Options struct {
	Collective string    // such as "allreduce" or "all_reduce_perf"; empty to infer it
	Ranks      int       // 0 to infer them
	Nodes      int       // 0 to count the hosts
	Time       time.Time // for runs that carry no time of their own
}

// Log is the content of one file.
type Log struct {
	Runs []Run // in the file's order; each has at least one row
	// Notes tells the user what was left out or inferred. Each starts with the
	// file's name.
	Notes []string
	// Faults holds those notes which say that a run cannot be taken for a healthy one,
	// whatever its rows show.
	Faults []string
	// Stopped holds the tests that gave no result, beside those that did.
	Stopped []NoRowsError
}

// NoRowsError is a log in which no test gave a result.
type NoRowsError struct {
	Hosts  []string // that its lists of devices name
	Reason string
}

func (e *NoRowsError) Error() string { return "no rows: " + e.Reason }

// Run is one pass of one test program. Its ID depends only on what the log
// says, so importing a file again gives the same IDs. Version is left empty.
type Run struct {
	report.Run
	Rows []report.Row
	// Interleaved is set where other jobs wrote to the log meanwhile, so that some rows may be theirs.
	Interleaved bool
	// Fault says why the run is broken, where no row shows that: it was cut short, or failed after its footer.
	Fault string
}

// Detect reports whether a whole file's data looks like output of nccl-tests
// or rccl-tests. It is false for tsbench's own CSV and JSON.
func Detect(data []byte) bool {
	text := decode(data)
	if isJSON(text) {
		return true
	}
	for line := range strings.Lines(text) {
		if !strings.Contains(line, "busbw") {
			continue
		}
		if rest, _ := afterPrefix(unwrap(line)); isHeader(rest) || isHeader(strings.Fields(uncomment(line))) {
			return true
		}
	}
	return false
}

// ReadFile reads the log at path. Options.Time defaults to the time when the
// file was last written. Every error has the code exit.Usage.
func ReadFile(path string, opt Options) (Log, error) {
	file, err := os.Open(path)
	if err != nil {
		return Log{}, exit.Usagef("reading a log: %w", err)
	}
	defer file.Close()
	info, err := file.Stat()
	switch {
	case err != nil:
		return Log{}, exit.Usagef("reading a log: %w", err)
	case info.IsDir():
		return Log{}, exit.Usagef("%s is a folder: name the logs in it", path)
	case info.Size() > maxFileBytes:
		return Log{}, tooLarge(path)
	}
	if opt.Time.IsZero() {
		opt.Time = info.ModTime()
	}
	return Read(path, file, opt)
}

// Read reads a log from r. Messages call it name. Every error has the code
// exit.Usage.
func Read(name string, r io.Reader, opt Options) (Log, error) {
	if err := opt.validate(); err != nil {
		return Log{}, err
	}
	data, err := io.ReadAll(io.LimitReader(r, maxFileBytes+1))
	if err != nil {
		return Log{}, exit.Usagef("reading %s: %w", name, err)
	}
	if len(data) > maxFileBytes {
		return Log{}, tooLarge(name)
	}
	log, err := parse(data, opt)
	if err != nil {
		return Log{}, exit.Usagef("%s: %w", name, err)
	}
	for _, notes := range [][]string{log.Notes, log.Faults} {
		for i, note := range notes {
			notes[i] = name + ": " + note
		}
	}
	return log, nil
}

func tooLarge(name string) error {
	return exit.Usagef("%s is over the limit of 1 GiB: split it, or remove its NCCL INFO lines", name)
}

func (o Options) validate() error {
	if _, ok := collectiveNamed(o.Collective); !ok && o.Collective != "" {
		return exit.Usagef("--collective %q is not a test of nccl-tests: choose from %s",
			o.Collective, strings.Join(namesOf(collectives()), ", "))
	}
	if o.Ranks < 0 || o.Ranks > MaxRanks {
		return exit.Usagef("-g %d is out of range: give 1 to %d ranks", o.Ranks, MaxRanks)
	}
	return nil
}

func parse(data []byte, opt Options) (Log, error) {
	if bytes.HasPrefix(data, []byte("\x1f\x8b")) {
		return Log{}, errors.New("it is compressed with gzip: unpack it first")
	}
	text, read := decode(data), readText
	if strings.Contains(text, "# Placement model:") {
		return Log{}, errors.New("it is from tsbench predict, and would pass for a measurement: save a prediction with --csv")
	}
	if isJSON(text) {
		read = readJSON
	}
	sweeps, err := read(text)
	if err != nil {
		return Log{}, err
	}
	// tsbench prints the same layout, and says so when it ran on the CPU.
	onCPU := strings.Contains(text, "# Placement host:") || strings.Contains(text, "# A trial with --backend host:")
	var log Log
	var hosts []string
	jobs := separateJobs(sweeps)
	if jobs != "" {
		log.Notes, log.Faults = []string{jobs}, []string{jobs}
	}
	for i, s := range sweeps {
		where := fmt.Sprintf("run %d (line %d)", i+1, s.line)
		s.onCPU = s.onCPU || onCPU
		runs, err := s.convert(i, opt)
		if err != nil && s.interleaved {
			return Log{}, errors.New(jobs)
		} else if err != nil {
			return Log{}, fmt.Errorf("%s: %w", where, err)
		}
		log.Runs = append(log.Runs, runs...)
		for _, note := range s.notes {
			log.Notes = append(log.Notes, where+": "+note)
		}
		if s.fault != "" {
			log.Faults = append(log.Faults, where+": "+s.fault)
		}
		if s.fault != "" && len(runs) == 0 {
			log.Stopped = append(log.Stopped, NoRowsError{s.hosts(), where + ": " + s.fault})
		}
		hosts = append(hosts, s.hosts()...)
	}
	switch {
	case len(log.Runs) > 0:
		return log, nil
	case len(log.Notes) > 0:
		return Log{}, &NoRowsError{slices.Compact(slices.Sorted(slices.Values(hosts))), strings.Join(log.Notes[:min(len(log.Notes), 3)], "; ")}
	case jsonKey.MatchString(text):
		return Log{}, errors.New(`no rows: other text comes before the JSON: remove all that precedes its first "{"`)
	case strings.Contains(text, `"busBw"`):
		return Log{}, errors.New("no rows: this is the JSON of rccl-tests, which lacks the machine: import the text that it printed")
	}
	if failure := failureToStart(text); failure != "" {
		return Log{}, &NoRowsError{Reason: failure}
	}
	return Log{}, errors.New(`no rows: expected the table that nccl-tests prints, ` +
		`with its header ("size count type ... time algbw busbw"), or the JSON from its -J`)
}
