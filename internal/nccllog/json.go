package nccllog

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"tsbench/report"
)

var jsonKey = regexp.MustCompile(`"(?:nccl_version|alg_bw)"\s*:`)

func isJSON(text string) bool {
	return strings.HasPrefix(strings.TrimSpace(text), "{") &&
		(strings.Contains(text, `"nccl_version"`) || strings.Contains(text, `"alg_bw"`)) && jsonKey.MatchString(text)
}

// A jsonCell is a value as printed. Numbers come bare or quoted and padded,
// and null is empty.
type jsonCell string

func (c *jsonCell) UnmarshalJSON(data []byte) error {
	if text := string(data); text != "null" {
		*c = jsonCell(strings.Trim(text, `" `))
	}
	return nil
}

type jsonConfig struct {
	Threads    int32    `json:"nthreads"`
	GPUs       int32    `json:"ngpus"`
	Iters      int32    `json:"iterations"`
	Aggregated int32    `json:"aggregated_iterations"`
	Validation jsonCell `json:"validation"`
	Graph      int      `json:"graph"`
	Devices    []device `json:"devices"`
}

type jsonResult struct {
	Size           *int64      `json:"size"`
	Count          int64       `json:"count"`
	Type           string      `json:"type"`
	RedOp          string      `json:"redop"`
	Root           jsonCell    `json:"root"`
	OutOfPlace     *jsonTiming `json:"out_of_place"`
	InPlace        *jsonTiming `json:"in_place"`
	OutOfPlaceEach jsonSpread  `json:"out_of_place_per_iter"`
	InPlaceEach    jsonSpread  `json:"in_place_per_iter"`
}

type jsonTiming struct {
	Time    jsonCell `json:"time"`
	CPUTime jsonCell `json:"cpu_time"`
	AlgBW   jsonCell `json:"alg_bw"`
	BusBW   jsonCell `json:"bus_bw"`
	Wrong   jsonCell `json:"nwrong"`
}

type jsonSpread struct {
	Min jsonCell `json:"min_us"`
	P99 jsonCell `json:"p99_us"`
	Max jsonCell `json:"max_us"`
}

// A jsonReader decodes one value at a time, so that a file which a crash cut
// short still gives its finished results.
type jsonReader struct {
	*json.Decoder
	text         string
	offset, line int // of the last call to lineHere
	rows         int
}

// readJSON reads the documents that -J writes, one after another.
func readJSON(text string) ([]*sweep, error) {
	r := jsonReader{Decoder: json.NewDecoder(strings.NewReader(text)), text: text, line: 1}
	var sweeps []*sweep
	for r.More() {
		s := &sweep{line: r.lineHere()}
		sweeps = append(sweeps, s)
		err := r.each('{', func() error { return r.member(s) })
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			break
		}
		var mismatch *json.UnmarshalTypeError
		if errors.As(err, &mismatch) {
			err = fmt.Errorf("unexpected %s for %q", mismatch.Value, mismatch.Field)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: not the JSON of nccl-tests: %w", r.lineHere(), err)
		}
	}
	return sweeps, nil
}

func (r *jsonReader) lineHere() int {
	offset := int(r.InputOffset())
	r.line += strings.Count(r.text[r.offset:offset], "\n")
	r.offset = offset
	return r.line
}

// each calls read for every member of the object or array that comes next.
func (r *jsonReader) each(open json.Delim, read func() error) error {
	token, err := r.Token()
	if err != nil {
		return err
	}
	if token != open {
		return fmt.Errorf("expected %q", open.String())
	}
	for r.More() {
		if err := read(); err != nil {
			return err
		}
	}
	_, err = r.Token()
	return err
}

// member reads one key and its value. "env" is among those passed over, and
// "args" gives only the program: both can hold secrets.
func (r *jsonReader) member(s *sweep) error {
	key, err := r.Token()
	if err != nil {
		return err
	}
	var cell jsonCell
	switch key {
	case "results":
		return r.each('[', func() error { return r.result(s) })
	case "args":
		var args []string
		if err = r.Decode(&args); len(args) > 0 {
			s.program = args[0]
		}
	case "config":
		var c jsonConfig
		err = r.Decode(&c)
		s.perProcess, s.iters, s.aggregated = int(c.Threads)*int(c.GPUs), int(c.Iters), int(c.Aggregated)
		s.graph, s.noCheck, s.devices = c.Graph > 0, c.Validation == "0", c.Devices
	case "out_of_bounds":
		var bounds struct{ Count float64 }
		err = r.Decode(&bounds)
		s.finished, s.failed = err == nil, bounds.Count > 0
	case "start_time":
		err = r.Decode(&cell)
		s.started = parseTime(string(cell))
	case "nccl_version":
		err = r.Decode(&cell)
		s.library = versionOf(atoi(string(cell)))
	case "tsbench_placement":
		err = r.Decode(&cell)
		s.onCPU = cell == report.PlacementHost
	case "tsbench_algo":
		err = r.Decode(&s.timed.algo)
	case "tsbench_fault":
		err = r.Decode(&s.timed.fault)
	default:
		err = r.Decode(new(json.RawMessage))
	}
	return err
}

func (r *jsonReader) result(s *sweep) error {
	var in jsonResult
	if err := r.Decode(&in); err != nil {
		return err
	}
	r.rows++
	if r.rows > maxLines {
		return fmt.Errorf("over %d results", maxLines)
	}
	if in.Size == nil || *in.Size < 0 {
		return errors.New(`a result has no valid "size"`)
	}
	res := result{line: r.lineHere(), size: *in.Size, count: in.Count, dtype: dtypeNamed(in.Type), redop: redopNamed(in.RedOp), root: -1}
	if root, err := strconv.Atoi(string(in.Root)); err == nil {
		res.root = root
	}
	spreads := []jsonSpread{in.OutOfPlaceEach, in.InPlaceEach}
	for i, half := range []*jsonTiming{in.OutOfPlace, in.InPlace} {
		if half == nil {
			continue
		}
		s.cpuTime = s.cpuTime || half.CPUTime != ""
		t, ok := readTiming(namedCells{
			cellTime: string(half.Time), cellAlgbw: string(half.AlgBW), cellBusbw: string(half.BusBW), cellCheck: string(half.Wrong),
			cellMin: string(spreads[i].Min), cellP99: string(spreads[i].P99), cellMax: string(spreads[i].Max),
		}, 1)
		t.inPlace = i == 1
		if !ok || !res.add(t) {
			s.damaged = append(s.damaged, res.line)
		}
	}
	if len(res.timings) > 0 {
		s.results = append(s.results, res)
	}
	return nil
}
