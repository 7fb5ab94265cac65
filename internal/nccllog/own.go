package nccllog

import (
	"cmp"
	"path"
	"regexp"
	"strings"

	"tsbench/internal/names"
)

// timed is what a log of tsbench's own says was timed in NCCL's place. It is empty for
// one of nccl-tests.
type timed struct {
	algo, params, fault string
}

var (
	ownVersionLine = regexp.MustCompile(`^tsbench (?:\S+ )?(?:in place of nccl-tests,.*|algo (\S+) ?(.*))$`)
	ownAlgoLine    = regexp.MustCompile(`^The algorithm is --algo (.+)\.$`)
	ownFaultLine   = regexp.MustCompile(`^The fault (\S+) is injected\.$`)
)

// readOwnLine takes the lines that tsbench puts before nccl-tests' layout, and reports
// whether this was one.
func (r *textReader) readOwnLine(writer, text string) bool {
	if m := ownVersionLine.FindStringSubmatch(text); m != nil {
		s := r.enter(writer, partVersion).sweep
		s.timed, s.library = timed{algo: m[1], params: m[2]}, versionOf(settings(text)["nccl-library"])
		return true
	}
	s := r.streamOf(writer)
	if s == nil || s.part != partVersion {
		return false
	}
	if m := ownAlgoLine.FindStringSubmatch(text); m != nil {
		s.sweep.timed.algo = m[1]
	} else if m := ownFaultLine.FindStringSubmatch(text); m != nil {
		s.sweep.timed.fault = m[1]
	} else {
		return false
	}
	return true
}

// algo is the algorithm's name in a row. A trial on the CPU has no NCCL.
func (s *sweep) algo() string {
	switch algo := s.timed.algo; {
	case names.IsPlugin(algo):
		return path.Base(algo)
	case s.onCPU:
		return cmp.Or(strings.ToLower(algo), "auto")
	default:
		return cmp.Or(strings.ToLower(algo), names.NCCL)
	}
}
