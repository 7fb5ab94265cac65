package nccllog

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// The parts of a run's text, in the order printed. A part that comes again, or
// out of order, starts the next run.
type part int

const (
	partVersion part = iota + 1
	partProgram
	partSettings
	partDevices
	partTitles
	partHeader
	partFooter
)

var (
	deviceLine = regexp.MustCompile(`^Rank +(\d+)(?: +Group +(\d+))?(?: +Pid +(\d+))? +on +(\S+) +device +(\d+) +\[([^\]]*)\](.*)`)
	setting    = regexp.MustCompile(`(nThreads?|nGpus|warmup iters|agg iters|iters|validation|graph|nccl-library)[:= ]+(\d+)`)
	sweepSizes = regexp.MustCompile(`maxBytes (\d+) step: (\d+)\((factor|bytes)\)`)
	footerLine = regexp.MustCompile(`^Out of bounds values *: *(\d+)`)
	banner     = regexp.MustCompile(`([NR])CCL version *:? *(\d+\.\d+\.\d+)`)
	program    = regexp.MustCompile(`\b[a-z_]+_perf\b`)
	// The gap that stands for an out-of-place half that was not run.
	skippedHalf = regexp.MustCompile(`\S {32,}(\d.*)`)
)

// A stream is the output of one process. Launchers interleave several.
type stream struct {
	writer string
	sweep  *sweep
	part   part
	titles string
	table  *table   // nil outside one
	cells  []string // of a row that is not complete yet
	line   int      // where that row began
}

type textReader struct {
	sweeps    []*sweep
	streams   map[string]*stream // by writer
	latest    *stream            // takes the lines of writers that started no run
	open      []*stream          // the last runs begun
	hosts     hostSet
	mentioned string // a program named since the last run began
	line      int
	rows      int

	headerLine int // of the latest header
	wrapped    int // the first header that goes on in the next line
}

func readText(text string) ([]*sweep, error) {
	r := textReader{streams: map[string]*stream{}, hosts: hostSet{}, headerLine: -1}
	for line := range strings.Lines(text) {
		r.line++
		line = unwrap(strings.TrimSuffix(line, "\n"))
		for _, p := range pieces(line) {
			switch s := r.streamOf(p.writer); { // the whole line is watched, since "srun: error: " looks like a label
			case s == nil:
			case s.part < partFooter:
				s.sweep.watch(r.line, line)
			default:
				s.sweep.watchAfterFooter(r.line, line)
			}
			r.read(p)
		}
		if r.rows > maxLines {
			return nil, fmt.Errorf("it has over %d result lines: split it", maxLines)
		}
	}
	if r.wrapped > 0 {
		return nil, fmt.Errorf("line %d: the table's header goes on in the next line, so the log's lines were wrapped: save it again, unwrapped", r.wrapped)
	}
	for _, s := range r.streams {
		s.endRow(strings.HasSuffix(text, "\n"))
	}
	return r.sweeps, nil
}

// streamOf gives the lines of a writer that started no run to the latest. It may return nil.
func (r *textReader) streamOf(writer string) *stream { return cmp.Or(r.streams[writer], r.latest) }

func (r *textReader) read(p piece) {
	s := r.streamOf(p.writer)
	text := r.hosts.cutDebug(p.text)
	fields := strings.Fields(uncomment(text))
	if len(fields) == 0 {
		return
	}
	if r.headerLine == r.line-1 && endsHeader(fields) {
		r.wrapped = cmp.Or(r.wrapped, r.headerLine)
	}
	if !startsRow(fields) {
		if r.readFrame(p.writer, fields) {
			return
		}
		rest, isRow := afterPrefix(text)
		if !isRow && rest != nil && r.readFrame(p.writer, rest) {
			return
		}
		if isRow {
			fields = rest
		}
	}
	switch {
	case s == nil:
		r.readAside(nil, p)
	case startsRow(fields):
		r.readRow(s, text, fields)
	case s.cells == nil || !s.continueRow(fields):
		r.readAside(s, p)
	}
}

func (r *textReader) readRow(s *stream, text string, fields []string) {
	size, _ := strconv.ParseInt(fields[0], 10, 64) // startsRow has checked it
	s = r.ownerOfRow(s, size)
	if s.table == nil {
		s.sweep.damaged = append(s.sweep.damaged, r.line)
		return
	}
	r.rows++
	s.endRow(true)
	s.line, s.sweep.unfinished = r.line, result{size: size, dtype: dtypeNamed(fields[2])}
	if len(s.table.inPlace) == 2 && len(fields) <= 9 {
		if gap := skippedHalf.FindStringSubmatch(text); gap != nil {
			at := max(0, len(fields)-len(strings.Fields(gap[1])))
			fields = slices.Insert(fields, at, "N/A", "N/A", "N/A", "N/A")
		}
	}
	s.extendRow(fields)
}

// readFrame takes the lines before and after the rows, and reports whether
// this was one.
func (r *textReader) readFrame(writer string, fields []string) bool {
	text := strings.Join(fields, " ")
	switch {
	case r.readOwnLine(writer, text):
	case strings.HasPrefix(text, "nccl-tests version"), strings.HasPrefix(text, "rccl-tests version"):
		s := r.enter(writer, partVersion).sweep
		s.rccl = text[0] == 'r'
		s.library = versionOf(settings(text)["nccl-library"])
	case strings.HasPrefix(text, "Collective test starting: "):
		r.enter(writer, partProgram).sweep.program = fields[3]
	case strings.HasPrefix(text, "nThread"):
		s, set := r.enter(writer, partSettings).sweep, settings(text)
		validation, stated := set["validation"]
		s.perProcess = max(set["nThread"], set["nThreads"]) * set["nGpus"]
		s.iters, s.aggregated = set["iters"], set["agg iters"]
		s.graph, s.noCheck = set["graph"] > 0, stated && validation == 0
		if m := sweepSizes.FindStringSubmatch(text); m != nil {
			s.maxBytes, _ = strconv.ParseInt(m[1], 10, 64) // too many digits give the largest
			s.stepBytes = int64(atoi(m[2]))
			if m[3] == "factor" {
				s.stepFactor, s.stepBytes = min(s.stepBytes, 1<<10), 0
			}
		}
	case strings.HasPrefix(text, "Reducing maxBytes to ") && r.latest != nil:
		r.streamOf(writer).sweep.maxBytes, _ = strconv.ParseInt(fields[3], 10, 64) // 0 is unknown
	case deviceLine.MatchString(text):
		m := deviceLine.FindStringSubmatch(text)
		d := device{atoi(m[1]), atoi(m[2]), atoi(m[3]), m[4], atoi(m[5]), m[6], strings.TrimSpace(m[7])}
		s := r.streams[writer]
		if d.Rank > 0 {
			s = r.ownerOfDevice(r.streamOf(writer), d)
		}
		if s == nil || s.part != partDevices || d.Rank == 0 && s.sweep.devices[0].Rank == 0 {
			s = r.enter(writer, partDevices)
		}
		if s.sweep.devices = append(s.sweep.devices, d); d.Rank == 0 {
			s.sweep.launchedAs = launcherRank(writer)
		}
		short, _, _ := strings.Cut(d.Host, ".")
		r.hosts[d.Host], r.hosts[short] = true, true
	case len(fields) <= 6 && (fields[0] == "out-of-place" || fields[0] == "in-place") && !strings.ContainsAny(text, ":="):
		r.enter(writer, partTitles).titles = text
	case isHeader(fields):
		s := r.enter(writer, partHeader)
		s.table, r.headerLine = newTable(fields, s.titles), r.line
		s.sweep.sideBySide = len(s.table.inPlace) > 2
		s.sweep.cpuTime = slices.Contains(fields, "cputime")
		s.sweep.maxError = slices.Contains(fields, "error") || slices.Contains(fields, "res")
	case fields[0] == "(B)":
		if s := r.streamOf(writer); s != nil && s.table != nil && slices.Contains(fields, "(ms)") {
			s.table.unitUS = 1000
		}
	case footerLine.MatchString(text):
		s := r.streamOf(writer)
		if s != nil && (s.table == nil || s.sweep.interleaved) {
			s = cmp.Or(r.resume(s, func(other *stream) bool {
				return other.table != nil && (s.table == nil || len(other.sweep.results) > len(s.sweep.results))
			}), s)
		}
		if s != nil && s.part < partFooter {
			s.endRow(true)
			s.part, s.table = partFooter, nil
			s.sweep.finished = true
			s.sweep.failed = footerLine.FindStringSubmatch(text)[1] != "0"
		}
	default:
		return false
	}
	return true
}

// readAside picks what is of use from other text. s may be nil.
func (r *textReader) readAside(s *stream, p piece) {
	if strings.Contains(p.text, "_perf") && !strings.Contains(p.text, "concluded") {
		if name := program.FindString(p.text); name != "" {
			r.mentioned = name
		}
	}
	if s == nil || s.part == partFooter {
		return
	}
	if s.part == partDevices && len(p.text) < 80 && (strings.Contains(p.text, "...") || strings.Contains(p.text, "…")) {
		s.sweep.elided = true
	}
	if strings.Contains(p.writer, "rccl-tests") {
		s.sweep.rccl = true
	}
	if !strings.Contains(p.text, "CCL version") {
		return
	}
	if m := banner.FindStringSubmatch(p.text); m != nil {
		s.sweep.library, s.sweep.rccl = m[2], s.sweep.rccl || m[1] == "R"
	}
}

// enter moves a writer's stream on to a part, in a new run if need be. A prefix that
// changes from line to line looks like a new writer each time, and so joins the latest run.
func (r *textReader) enter(writer string, p part) *stream {
	s := r.streamOf(writer)
	if s != nil && s.part >= p && r.streams[writer] != nil {
		// Up to its settings, a run waits only for the very next line, and only while the latest is no further.
		s = cmp.Or(r.resume(s, func(other *stream) bool {
			return other.part >= partSettings && other.part < p || other.part == p-1 && s.part == p
		}), s)
	}
	if s == nil || s.part >= p {
		if old := r.streams[writer]; old != nil {
			old.endRow(true)
		}
		s = &stream{writer: writer, sweep: &sweep{line: r.line, mentioned: r.mentioned}}
		r.sweeps, r.mentioned = append(r.sweeps, s.sweep), ""
		r.open = append(r.open[max(0, len(r.open)-maxJobs):], s)
	}
	s.part, r.latest, r.streams[writer] = p, s, s
	return s
}

func settings(text string) map[string]int {
	set := map[string]int{}
	for _, m := range setting.FindAllStringSubmatch(text, -1) {
		set[m[1]] = atoi(m[2])
	}
	return set
}

// atoi reads digits that a pattern matched. None give 0, and too many give the
// largest int32.
func atoi(digits string) int {
	n, _ := strconv.ParseInt(digits, 10, 32)
	return int(n)
}
