package cli

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"

	"tsbench/internal/exit"
)

// mostBytes keeps every size exact in a float64, and every sum of them in an int64.
const mostBytes = 1 << 52

// reader turns flags' text into values. It keeps the first error, and from then
// on its values mean nothing.
type reader struct{ err error }

func (r *reader) failf(format string, args ...any) {
	r.err = cmp.Or(r.err, exit.Usagef(format, args...))
}

// refuseEmpty catches an unset shell variable, which would otherwise pass for a default.
func refuseEmpty(name, value string) error {
	if value == "" && name != "label" {
		return exit.Usagef("%s has an empty value: give one, or leave the flag out", dashed(name))
	}
	return nil
}

// number reads a whole number from least to most. Empty text gives byDefault.
func (r *reader) number(flag, text string, least, most, byDefault int64) int64 {
	if text == "" {
		return byDefault
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < least || n > most {
		r.failf("%s %q is not a whole number from %d to %d", flag, text, least, most)
		return least
	}
	return n
}

func (r *reader) count(flag, text string, least, most, byDefault int) int {
	return int(r.number(flag, text, int64(least), int64(most), int64(byDefault)))
}

// size reads a count of bytes. Empty text gives 0.
func (r *reader) size(flag, text string) int64 {
	if text == "" {
		return 0
	}
	if ok, _ := regexp.MatchString(`(?i)^(\d+ ?b?|(\d+|\d*\.\d+) ?[kmgtp](i?b)?)$`, text); !ok {
		r.failf("%s %q is not a size: write bytes as 4096, 64K, 1MiB or 1.5G", flag, text)
		return 1
	}
	// An overflow gives no error, but a number at one end of the range.
	bytes, err := units.RAMInBytes(text)
	if err != nil || bytes < 1 || bytes > mostBytes {
		r.failf("%s %s is out of range: a size is from 1 byte to 4P", flag, text)
		return 1
	}
	return bytes
}

// decimal reads a number from 0 to most. Empty text gives 0.
func (r *reader) decimal(flag, text string, most float64) float64 {
	v, err := strconv.ParseFloat(cmp.Or(text, "0"), 64)
	if err != nil || math.IsNaN(v) || v < 0 || v > most {
		r.failf("%s %q is not a number from 0 to %g", flag, text, most)
		return 0
	}
	return v
}

// percent reads a number from 0 to most, with or without its sign. Empty text gives byDefault.
func (r *reader) percent(flag, text string, most, byDefault float64) float64 {
	if text == "" {
		return byDefault
	}
	return r.decimal(flag, cmp.Or(strings.TrimSuffix(text, "%"), "%"), most)
}

// duration takes a bare number for seconds.
func (r *reader) duration(flag, text string, byDefault time.Duration) time.Duration {
	if text == "" {
		return byDefault
	}
	d, err := time.ParseDuration(text)
	if err != nil {
		d, err = time.ParseDuration(text + "s")
	}
	if err != nil || d <= 0 || d > 365*24*time.Hour {
		r.failf("%s %q is not a time above 0 and within a year: write it as 500ms, 60s or 5m", flag, text)
	}
	return d
}

// choice reads one of some words. Empty text gives the first.
func (r *reader) choice(flag, text string, words ...string) string {
	word := cmp.Or(strings.ToLower(text), words[0])
	if !slices.Contains(words, word) {
		r.failf("%s %q is unknown: choose from %s", flag, text, strings.Join(words, ", "))
	}
	return word
}

// list reads comma-separated items, without repeats. Empty text gives none.
func list[T comparable](r *reader, flag, text string, read func(item string) T) (values []T) {
	if text == "" {
		return nil
	}
	seen := map[T]bool{}
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item == "" {
			r.failf("%s %q has an empty item: remove the extra comma", flag, text)
		} else if value := read(item); !seen[value] {
			values, seen[value] = append(values, value), true
		}
	}
	return values
}

// names reads a list of named things. "all" gives every one, and empty text the first.
func names[T comparable](r *reader, flag, text string, all []T, parse func(string) (T, error)) []T {
	switch strings.ToLower(text) {
	case "":
		return all[:1]
	case "all":
		return all
	}
	return list(r, flag, text, func(item string) T {
		value, err := parse(item)
		if err != nil {
			r.failf("%s: %w", flag, err)
		}
		return value
	})
}
