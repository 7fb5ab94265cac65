package nccllog

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// A sweep is what a log says about one start of a test program.
type sweep struct {
	line      int    // where it starts in the file
	program   string // as the log states it, such as "all_reduce_perf"
	mentioned string // a program named nearby, as in a shell trace: only a hint
	library   string // a version, such as "2.29.2"
	rccl      bool
	onCPU     bool
	timed     timed
	started   time.Time

	perProcess int // threads times GPUs; 0 if unknown
	iters      int
	aggregated int  // calls grouped into one launch
	graph      bool // timed as a CUDA graph
	noCheck    bool
	cpuTime    bool // the time column is the host's, not the collective's
	sideBySide bool // the header is that of several tables
	maxError   bool // the check's column is the largest error, not a count

	devices  []device
	elided   bool   // dots stand for a part of the list of devices
	grouping string // the param that says where a group's ranks lie, unless they are neighbours
	results  []result
	finished bool // the footer was seen
	failed   bool // the footer says that the check failed

	maxBytes, stepFactor, stepBytes int64 // 0 where the log does not say

	fatal, warning quote  // the first message of a crash, and NCCL's last warning before it
	lateFailure    quote  // a failure that nccl-tests reported after the footer
	launchedAs     string // the launcher's number for the process that printed rank 0, if lines carry it
	unfinished     result // the row that was begun last, if it was not completed
	interleaved    bool   // another job wrote to the log meanwhile
	sockets        bool   // NCCL logged that its network is TCP
	forced         string // a setting that NCCL logged, such as NCCL_ALGO=Ring

	damaged []int // lines of the rows that could not be read in full
	notes   []string
	fault   string // the note which says that the test did not end well
}

// A device is one line of the list of ranks.
type device struct {
	Rank    int    `json:"rank"`
	Group   int    `json:"group"`
	PID     int    `json:"pid"`
	Host    string `json:"hostname"`
	Ordinal int    `json:"device"`
	Bus     string `json:"device_hex"`
	Name    string `json:"device_info"`
}

// A result is one line of the table.
type result struct {
	line        int
	size, count int64
	dtype       string // tsbench's name
	redop       string // empty for "none"
	root        int    // -1 for none
	at          time.Time
	timings     []timing
}

// A timing is the out-of-place or the in-place half of a result.
type timing struct {
	inPlace       bool
	time          figure // microseconds
	algbw, busbw  figure
	check         *float64 // wrong elements or the largest error; nil for N/A
	min, p99, max *float64
	// sentOnly marks an algbw that leaves out the rank's own part, as early
	// releases printed it for all-gather and reduce-scatter.
	sentOnly bool
}

// A figure is a printed number, and the most that printing can have moved it.
type figure struct{ value, slack float64 }

func (f figure) low() float64  { return max(f.value-f.slack, 0) }
func (f figure) high() float64 { return f.value + f.slack }

func (f figure) scaled(by float64) figure { return figure{f.value * by, f.slack * by} }

// parseFigure accepts a finite, unsigned decimal such as 12.50 or 1.6e+07.
func parseFigure(cell string) (figure, bool) {
	if cell == "" || !isDigit(cell[0]) || strings.ContainsAny(cell, "xX_") {
		return figure{}, false
	}
	value, err := strconv.ParseFloat(cell, 64)
	if err != nil || value > 1e18 {
		return figure{}, false
	}
	mantissa, exponent, _ := strings.Cut(strings.ToLower(cell), "e")
	power, _ := strconv.Atoi(exponent) // 0 where there is none
	_, decimals, _ := strings.Cut(mantissa, ".")
	return figure{value, 0.5 * math.Pow10(power-len(decimals))}, true
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// add appends t if its bandwidth is its size over its time. That redundancy is
// what tells a row from pieces of different rows, or from shifted columns.
func (r *result) add(t timing) bool {
	const tolerance = 1e-3 // for arithmetic in single precision
	agrees := func(bytes float64) bool {
		return bytes/1e3 >= t.algbw.low()*t.time.low()*(1-tolerance) &&
			bytes/1e3 <= t.algbw.high()*t.time.high()*(1+tolerance)
	}
	switch {
	case r.size == 0:
	case t.time.value < 1e-6:
		return false
	case agrees(float64(r.size)):
	case r.parts() > 1 && t.algbw == t.busbw && agrees(float64(r.size-r.size/r.parts())):
		t.sentOnly = true
	default:
		return false
	}
	r.timings = append(r.timings, t)
	return true
}

// parts is how many times count fits in size: the ranks where a collective
// splits its buffer, and otherwise 1. It is 0 where the row does not tell.
func (r *result) parts() int64 {
	width := elementBytes(r.dtype)
	if width == 0 || r.count <= 0 || r.size%width != 0 || r.size/width%r.count != 0 {
		return 0
	}
	return r.size / width / r.count
}

func (s *sweep) notef(format string, args ...any) {
	s.notes = append(s.notes, fmt.Sprintf(format, args...))
}

// dtypeNamed returns tsbench's name for a type, or the log's if there is none.
func dtypeNamed(name string) string {
	switch name = strings.ToLower(strings.TrimSpace(name)); name {
	case "half":
		return "float16"
	case "float":
		return "float32"
	case "double":
		return "float64"
	case "bf16":
		return "bfloat16"
	case "char":
		return "int8"
	case "int":
		return "int32"
	case "f8e4m3", "fp8_e4m3":
		return "fp8e4m3"
	case "f8e5m2", "fp8_e5m2":
		return "fp8e5m2"
	}
	return name
}

func elementBytes(dtype string) int64 {
	switch dtype {
	case "int8", "uint8", "fp8e4m3", "fp8e5m2":
		return 1
	case "float16", "bfloat16":
		return 2
	case "float32", "int32", "uint32":
		return 4
	case "float64", "int64", "uint64":
		return 8
	}
	return 0
}

func redopNamed(name string) string {
	name = strings.ToLower(strings.TrimSpace(name))
	if name == "none" || isBlank(name) {
		return ""
	}
	return name
}

func isBlank(cell string) bool { return cell == "-" || strings.EqualFold(cell, "N/A") }

// versionOf spells out NCCL's version code, which gained a digit in 2.9.
func versionOf(code int) string {
	switch {
	case code <= 0:
		return ""
	case code < 10000:
		return fmt.Sprintf("%d.%d.%d", code/1000, code/100%10, code%100)
	}
	return fmt.Sprintf("%d.%d.%d", code/10000, code/100%100, code%100)
}

// parseTime reads a log's time, which has no zone, as UTC. It returns the zero
// time for anything else.
func parseTime(text string) time.Time {
	t, _ := time.Parse(time.DateTime, text)
	return t
}
