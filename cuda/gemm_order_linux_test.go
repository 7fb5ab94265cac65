package cuda

import (
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"tsbench/cuda/internal/driver"
)

// gemmOrder counts the flags that each rank's streams are told to write, before and after a call's own GEMM.
type gemmOrder struct {
	mu             sync.Mutex
	launched       map[int]driver.Stream // by thread, until its call has ended
	fed, overtaken int
}

// watch ignores what is queued while plain() is false.
func (o *gemmOrder) watch(api *driver.API, plain func() bool) {
	o.launched = map[int]driver.Stream{}
	launch, batch, follow, query := api.LaunchKernel, api.StreamBatchMemOp, api.StreamWaitEvent, api.StreamQuery
	note := func(do func(thread int)) {
		o.mu.Lock()
		defer o.mu.Unlock()
		if plain() {
			do(unix.Gettid())
		}
	}
	api.LaunchKernel = func(c *driver.LaunchConfig, f driver.Function, args *unsafe.Pointer, extra uintptr) driver.Result {
		if c.SharedBytes == hopperSharedBytes {
			note(func(thread int) { o.launched[thread] = c.Stream })
		}
		return launch(c, f, args, extra)
	}
	api.StreamBatchMemOp = func(s driver.Stream, count uint32, ops []driver.MemOp, flags uint32) driver.Result {
		note(func(thread int) {
			switch {
			case ops[0].Operation != driver.WriteValue64:
			case o.launched[thread] == 0:
				o.fed++
			default:
				o.overtaken++
			}
		})
		return batch(s, count, ops, flags)
	}
	api.StreamWaitEvent = func(s driver.Stream, e driver.Event, flags uint32) driver.Result {
		note(func(thread int) {
			if o.launched[thread] == s { // the next call forks
				delete(o.launched, thread)
			}
		})
		return follow(s, e, flags)
	}
	api.StreamQuery = func(s driver.Stream) driver.Result {
		note(func(thread int) { delete(o.launched, thread) })
		return query(s)
	}
}
