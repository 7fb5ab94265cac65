package perf

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"time"

	"tsbench/internal/backend"
	"tsbench/internal/output"
	"tsbench/report"
)

// jsonReport is the file of -J, in version 3 of nccl-tests' schema, where true and false are
// strings. The methods of a nil one do nothing.
type jsonReport struct {
	path string

	Version     int          `json:"version"`
	StartTime   string       `json:"start_time"`
	Args        []string     `json:"args"`
	Env         []string     `json:"env"` // only NCCL's and CUDA's variables, since others may be secret
	NCCLVersion int          `json:"nccl_version"`
	Config      jsonConfig   `json:"config"`
	Results     []jsonResult `json:"results"`
	OutOfBounds any          `json:"out_of_bounds,omitempty"`
	AverageBW   any          `json:"average_bus_bandwidth,omitempty"`
	Errors      []string     `json:"errors"`
	EndTime     string       `json:"end_time"`
	Placement   string       `json:"tsbench_placement"`
	Algo        string       `json:"tsbench_algo,omitempty"`
	Fault       string       `json:"tsbench_fault,omitempty"`
}

type jsonConfig struct {
	Threads       int          `json:"nthreads"`
	GPUs          int          `json:"ngpus"`
	MinBytes      int64        `json:"minimum_bytes"`
	MaxBytes      int64        `json:"maximum_bytes"`
	StepFactor    int64        `json:"step_factor,omitempty"`
	StepBytes     int64        `json:"step_bytes,omitempty"`
	Warmup        int          `json:"warmup_iters"`
	Iterations    int          `json:"iterations"`
	Aggregate     int          `json:"aggregated_iterations"`
	Validation    int          `json:"validation"`
	Graph         int          `json:"graph"`
	Blocking      bool         `json:"blocking_collectives,string"`
	PerIterTiming bool         `json:"per_iter_timing,string"`
	PerIterSkip   int          `json:"per_iter_skip"`
	ParallelInit  bool         `json:"parallel_init,string"`
	Devices       []jsonDevice `json:"devices"`
}

type jsonDevice struct {
	Rank   int    `json:"rank"`
	Group  int    `json:"group"`
	PID    int    `json:"pid"`
	Host   string `json:"hostname"`
	Device int    `json:"device"`
	Bus    string `json:"device_hex"`
	Name   string `json:"device_info"`
}

type jsonResult struct {
	Size       int64  `json:"size"`
	Count      int64  `json:"count"`
	Type       string `json:"type"`
	RedOp      string `json:"redop"`
	Root       string `json:"root"` // padded as in the table
	OutOfPlace any    `json:"out_of_place"`
	InPlace    any    `json:"in_place"`
	Iterations int    `json:"actual_iterations"`
	Experiment string `json:"experiment_name"`
}

// newJSONReport claims a new file. Where the path is taken, it adds .0, .1 and so on.
func newJSONReport(t *test, machine report.Machine, library int) (*jsonReport, error) {
	j := &jsonReport{path: t.jsonPath, Version: 3, StartTime: time.Now().Format(time.DateTime), Args: t.env.Args, NCCLVersion: library,
		Env: []string{}, Results: []jsonResult{}, Errors: []string{}, Placement: machine.Placement, Algo: t.own["algo"], Fault: t.own["inject"],
		Config: jsonConfig{Threads: t.threads, GPUs: t.gpus, MinBytes: t.minBytes, MaxBytes: t.maxBytes, StepBytes: t.stepBytes,
			Warmup: t.warmup, Iterations: t.loop.Iterations, Aggregate: t.loop.Aggregate, Validation: t.checks, Graph: t.loop.GraphLaunches,
			Blocking: t.loop.Blocking != backend.NoBlocking, ParallelInit: t.parallelInit}}
	if t.stepFactor > 1 {
		j.Config.StepFactor, j.Config.StepBytes = t.stepFactor, 0
	}
	for _, name := range slices.Sorted(maps.Keys(machine.Settings)) {
		j.Env = append(j.Env, name+"="+machine.Settings[name])
	}
	for suffix := 0; ; suffix++ {
		file, err := os.OpenFile(j.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if err == nil {
			return j, file.Close()
		}
		if !errors.Is(err, fs.ErrExist) {
			return nil, fmt.Errorf("-J: %w", err)
		}
		j.path = fmt.Sprint(t.jsonPath, ".", suffix)
	}
}

func (j *jsonReport) add(result jsonResult, halves []half, iterations int) {
	if j == nil {
		return
	}
	figures := func(h half) any {
		if h.failure != "" {
			return nil
		}
		return map[string]any{"time": h.timeUS, "alg_bw": h.algBW, "bus_bw": h.busBW, "nwrong": h.wrong}
	}
	result.OutOfPlace, result.InPlace, result.Iterations = figures(halves[0]), figures(halves[1]), iterations
	j.Results = append(j.Results, result)
}

func (j *jsonReport) conclude(wrongRows int, busBW float64, fastEnough string) {
	if j != nil {
		j.OutOfBounds = map[string]any{"count": wrongRows, "okay": fmt.Sprint(wrongRows == 0)}
		j.AverageBW = map[string]any{"bandwidth": busBW, "okay": fastEnough}
	}
}

// write saves the file. failure is why the run stopped early, or nil.
func (j *jsonReport) write(failure error) error {
	if j == nil {
		return nil
	}
	if failure != nil {
		j.Errors = []string{failure.Error()}
	}
	j.EndTime = time.Now().Format(time.DateTime)
	return output.Save(j.path, nil, func() ([]byte, error) { return json.Marshal(j) })
}
