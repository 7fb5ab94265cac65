package world

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"time"

	"tsbench/internal/exit"
)

// exitTime is how long ranks get to exit once their job has ended.
const exitTime = 2 * time.Second

// Command is what Supervise runs as each rank.
type Command struct {
	Path           string
	Args           []string
	Stdout, Stderr io.Writer // Stdout is rank 0's alone
}

// Supervise starts one process for each rank, and returns the job's verdict once
// none is left. Each must Detect and Join.
func Supervise(ctx context.Context, c Command, size int, timeout time.Duration) error {
	runtime.LockOSThread() // the kernel ties a child's life to the thread that started it
	defer runtime.UnlockOSThread()
	listener, err := net.Listen("tcp", net.JoinHostPort(loopback, "0"))
	if err != nil {
		return fmt.Errorf("opening the rendezvous: %w", err)
	}
	launch := Launch{job: "--procs\n", token: rand.Text()}
	h := serve(listener, launch.key(), size, 1, timeout, func() {})
	defer context.AfterFunc(ctx, func() { h.locked(func() { h.fail(context.Cause(ctx)) }) })()
	if _, isFile := c.Stderr.(*os.File); !isFile {
		c.Stderr = &lockedWriter{Writer: c.Stderr}
	}

	alive, kill := context.WithCancel(context.Background())
	defer kill()
	var running sync.WaitGroup
	brokenPipe, statuses := false, make([]exit.Code, size)
	for rank := range size {
		child := exec.CommandContext(alive, c.Path, c.Args...)
		child.Env = append(os.Environ(), fmt.Sprint(rankVariable, "=", rank), fmt.Sprint(sizeVariable, "=", size),
			portVariable+"="+portOf(listener), tokenVariable+"="+launch.token)
		child.Stderr = c.Stderr
		if rank == 0 {
			child.Stdout = c.Stdout // it outlives a killed parent just long enough to save its rows
		} else {
			child.SysProcAttr = diesWithParent()
		}
		if err := child.Start(); err != nil {
			h.locked(func() { h.fail(fmt.Errorf("starting rank %d: %w", rank, err)) })
			break
		}
		running.Go(func() {
			_ = child.Wait() // its state says how it ended
			statuses[rank] = exit.Code(child.ProcessState.ExitCode())
			if status, ok := child.ProcessState.Sys().(syscall.WaitStatus); ok && rank == 0 {
				brokenPipe = status.Signaled() && status.Signal() == syscall.SIGPIPE
			}
			h.locked(func() {
				if h.members[rank].link == nil {
					h.fail(exit.Errorf(exit.Timeout, "rank %d was lost before it arrived: %v", rank, child.ProcessState))
				}
			})
		})
	}
	<-h.ended
	defer time.AfterFunc(exitTime, kill).Stop()
	running.Wait()
	if brokenPipe { // as by "| head": this write ends the process as rank 0's own would with threads
		if _, err := io.WriteString(c.Stdout, "\n"); err != nil {
			return fmt.Errorf("writing standard output: %w", err)
		}
	}
	if h.verdict != nil {
		return Failed{h.verdict, statuses}
	}
	return nil
}

// Failed is the verdict of a supervised job that did not end well.
type Failed struct {
	error
	Statuses []exit.Code // with which the processes exited, by rank
}

func (f Failed) Unwrap() error { return f.error }

type lockedWriter struct {
	io.Writer
	mu sync.Mutex
}

func (w *lockedWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.Writer.Write(p)
}
