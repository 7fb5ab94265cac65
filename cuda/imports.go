package cuda

import (
	"maps"
	"sync"

	"tsbench/cuda/internal/driver"
)

// imports is the memory of other processes that a GPU's context has open. The driver refuses to map it
// a second time, so the threads that share the GPU share each mapping.
type imports struct {
	mu    sync.Mutex
	at    map[driver.IPCHandle]driver.Pointer
	users map[driver.Pointer]int
}

func (i *imports) open(api *driver.API, handle driver.IPCHandle) (driver.Pointer, driver.Result) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.at == nil {
		i.at, i.users = map[driver.IPCHandle]driver.Pointer{}, map[driver.Pointer]int{}
	}
	at, isOpen := i.at[handle]
	if !isOpen {
		if result := api.IPCOpenMemHandle(&at, handle, driver.LazyPeerAccess); result != driver.Success {
			return 0, result
		}
	}
	i.at[handle] = at
	i.users[at]++
	return at, driver.Success
}

func (i *imports) close(api *driver.API, at driver.Pointer) driver.Result {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.users[at]--; i.users[at] > 0 {
		return driver.Success
	}
	delete(i.users, at)
	maps.DeleteFunc(i.at, func(_ driver.IPCHandle, mapped driver.Pointer) bool { return mapped == at })
	return api.IPCCloseMemHandle(at)
}
