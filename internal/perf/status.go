package perf

import (
	"errors"

	"tsbench/internal/exit"
	"tsbench/internal/world"
)

// The exit statuses of nccl-tests.
const (
	statusInternal       exit.Code = 1
	statusCUDA           exit.Code = 2
	statusNCCL           exit.Code = 3
	statusTimeout        exit.Code = 4
	statusNotImplemented exit.Code = 5 // also for more ranks than GPUs
	statusFailed         exit.Code = 7 // wrong data, or too little bandwidth
	statusBadFlag        exit.Code = 255
)

// translated marks an error whose code is a status of nccl-tests already.
type translated struct{ error }

func (t translated) Unwrap() error { return t.error }

func withStatus(status exit.Code, err error) error {
	return translated{exit.Errorf(status, "%w", err)}
}

// statusOfRanks returns the status by which the processes of --procs told apart a failure
// that has one code in the job's verdict, or else 0.
func statusOfRanks(verdict error) exit.Code {
	var failed world.Failed
	if code := exit.CodeOf(verdict); !errors.As(verdict, &failed) || code != exit.CannotRun && code != exit.Usage {
		return 0
	}
	for _, status := range failed.Statuses {
		if status == statusCUDA || status == statusNCCL || status == statusNotImplemented {
			return status
		}
	}
	return 0
}

// Translate gives an error nccl-tests' exit status in place of tsbench's code.
func Translate(err error) error {
	if err == nil || errors.As(err, new(translated)) {
		return err
	}
	status, known := map[exit.Code]exit.Code{
		exit.CannotRun: statusInternal, exit.Usage: statusBadFlag, exit.Wrong: statusFailed, exit.Timeout: statusTimeout, exit.Slow: statusFailed,
	}[exit.CodeOf(err)]
	if !known { // a signal
		return err
	}
	return withStatus(status, err)
}
