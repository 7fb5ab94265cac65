package nccllog

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sort"
	"strings"
)

// MaxRanks is the maximum number of ranks that a log may have.
const MaxRanks = 1 << 20

// evidence is what a table's figures say about the test that printed them.
type evidence struct {
	low, high      float64 // bounds on the bus factor
	conflict       int     // the first line that no factor shares with those above
	parts          int64   // see result.parts; 0 where rows differ
	redop, root    bool
	sentOnly       bool
	maxError       bool
	checked        bool // out of place
	checkedInPlace bool
	inPlace        bool
}

func (s *sweep) evidence() evidence {
	const tolerance = 1e-6
	e := evidence{high: math.Inf(1), parts: s.results[0].parts(), maxError: s.maxError}
	for _, r := range s.results {
		if r.parts() != e.parts {
			e.parts = 0
		}
		e.redop, e.root = e.redop || r.redop != "", e.root || r.root >= 0
		for _, t := range r.timings {
			algbw := t.algbw
			if t.sentOnly {
				e.sentOnly = true
				algbw = algbw.scaled(float64(r.parts()) / float64(r.parts()-1))
			}
			e.low = max(e.low, t.busbw.low()/algbw.high()*(1-tolerance))
			if algbw.low() > 0 {
				e.high = min(e.high, t.busbw.high()/algbw.low()*(1+tolerance))
			}
			if e.low > e.high && e.conflict == 0 {
				e.conflict = r.line
			}
			if t.inPlace {
				e.inPlace, e.checkedInPlace = true, e.checkedInPlace || t.check != nil
			} else {
				e.checked = e.checked || t.check != nil
			}
		}
	}
	return e
}

// hasColumnsOf reports whether count, redop and root are as c prints them.
func (e evidence) hasColumnsOf(c collective) bool {
	idleRedop := c.name == "sendrecv" || c.name == "hypercube" // these may print "sum"
	return c.rooted == e.root && (c.splits || e.parts <= 1) && (c.reduces == e.redop || idleRedop)
}

// suggests reports whether c could be inferred, leaving the ranks aside.
func (e evidence) suggests(c collective) bool {
	switch {
	case c.factor == nil, !e.hasColumnsOf(c):
		return false
	case c.name == "hypercube":
		return e.sentOnly
	case e.maxError: // these releases printed a check whether or not it counted
		return true
	}
	return !e.sentOnly && (!e.checked || !e.inPlace || e.checkedInPlace != c.noInPlaceCheck)
}

// ranks returns the range of rank counts with which c gives these figures. It
// is empty, with first > last, if there are none.
func (e evidence) ranks(c collective) (first, last int) {
	if c.factor == nil {
		return 1, MaxRanks
	}
	// No factor falls as ranks are added.
	first = 1 + sort.Search(MaxRanks, func(i int) bool { return c.factor(float64(i+1)) >= e.low })
	last = sort.Search(MaxRanks, func(i int) bool { return c.factor(float64(i+1)) > e.high })
	if c.splits && e.parts > 0 {
		parts := int(min(e.parts, MaxRanks+1))
		return max(first, parts), min(last, parts)
	}
	return first, last
}

// identify settles the sweep's collective, and the ranks in one communicator.
// It takes them from the log, else from opt, else from the figures where only
// one answer fits. Whatever their source, they must agree with the figures.
func (s *sweep) identify(opt Options) (collective, int, error) {
	e := s.evidence()
	if e.conflict > 0 {
		return collective{}, 0, fmt.Errorf("line %d: busbw over algbw differs from the rows above: "+
			"the row is damaged, or belongs to another run; remove it", e.conflict)
	}
	candidates, stated := s.candidates(e, opt)
	fitting := func(ranks int) []collective {
		return slices.DeleteFunc(slices.Clone(candidates), func(c collective) bool {
			first, last := e.ranks(c)
			return first > last || ranks > 0 && (ranks < first || ranks > last)
		})
	}
	_, ranks := s.listedRanks()
	switch {
	case opt.Ranks > 0 && (ranks == 0 || len(fitting(ranks)) == 0):
		ranks = opt.Ranks
	case s.elided && len(fitting(ranks)) == 0: // the list's end was left out
		ranks = 0
	case opt.Ranks > 0 && opt.Ranks != ranks:
		s.notef("the log lists %d ranks, so -g %d does not apply", ranks, opt.Ranks)
	}
	fit := fitting(ranks)
	if hint, ok := collectiveNamed(s.mentioned); ok && slices.Contains(namesOf(fit), hint.name) {
		fit = []collective{hint}
	}
	switch {
	case len(fit) == 0:
		return collective{}, 0, misfit(candidates, stated, ranks)
	case len(fit) > 1:
		return collective{}, 0, fmt.Errorf("the log does not name its collective, and the figures fit %s: choose with --collective",
			strings.Join(namesOf(fit), " and "))
	case !stated:
		s.notef("inferred the collective: %s", fit[0].name)
	}
	if ranks == 0 {
		first, last := e.ranks(fit[0])
		if first != last {
			return collective{}, 0, errors.New("the log does not list its ranks, and the figures fit more than one count: give it with -g")
		}
		ranks = first
		s.notef("inferred the ranks: %d", ranks)
	}
	return fit[0], ranks, nil
}

// candidates returns the one collective that the log or the user stated, or
// else all that print such columns.
func (s *sweep) candidates(e evidence, opt Options) (list []collective, stated bool) {
	asked, wasAsked := collectiveNamed(opt.Collective)
	if c, ok := collectiveNamed(s.program); ok {
		if wasAsked && asked.name != c.name {
			s.notef("the log names %s, so --collective %s does not apply", c.name, asked.name)
		}
		return []collective{c}, true
	}
	if !wasAsked {
		return slices.DeleteFunc(collectives(), func(c collective) bool { return !e.suggests(c) }), false
	}
	if asked.factor != nil && !e.hasColumnsOf(asked) {
		return nil, true
	}
	return []collective{asked}, true
}

func misfit(candidates []collective, stated bool, ranks int) error {
	what := "any one collective"
	switch {
	case stated && len(candidates) == 0:
		return errors.New("the count, redop and root columns do not fit --collective: leave it out to have it inferred")
	case stated:
		what = candidates[0].name
	}
	if ranks > 0 {
		what += fmt.Sprintf(" on %d ranks", ranks)
	}
	return fmt.Errorf("the counts and bandwidths do not fit %s: give the right --collective and -g", what)
}
