package cuda

import (
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"tsbench/cuda/internal/driver"
	"tsbench/cuda/internal/nvml"
	"tsbench/report"
)

// gpu is one device and its primary context, which is the one that NCCL uses.
type gpu struct {
	index   int
	device  driver.Device
	context driver.Context

	name, uuid, busID string
	major, minor, sms int
	sharedBytes       int64 // the maximum for one block
	cacheBytes        int64
	memoryBytes       int64
	throttling        []string // every reason seen so far

	signals queuedSignals
	imports imports
}

// identifyGPU describes a GPU, and makes no context on it.
func identifyGPU(api *driver.API, index int) (*gpu, error) {
	g := &gpu{index: index}
	c := checker{api: api}
	doing := fmt.Sprintf("opening GPU %d", index)
	name, busID, uuid := make([]byte, 256), make([]byte, 32), [16]byte{}
	c.do(api.DeviceGet(&g.device, int32(index)), doing)
	c.do(api.DeviceGetName(name, int32(len(name)), g.device), doing)
	c.do(api.DeviceGetPCIBusID(busID, int32(len(busID)), g.device), doing)
	c.do(api.DeviceGetUUID(&uuid, g.device), doing)
	c.do(api.DeviceTotalMem(&g.memoryBytes, g.device), doing)
	if c.err != nil {
		return nil, c.err
	}
	g.name, g.busID = unix.ByteSliceToString(name), unix.ByteSliceToString(busID)
	g.uuid = fmt.Sprintf("GPU-%x-%x-%x-%x-%x", uuid[:4], uuid[4:6], uuid[6:8], uuid[8:10], uuid[10:])
	g.major, g.minor = g.attribute(api, driver.Major), g.attribute(api, driver.Minor)
	g.sms, g.cacheBytes = g.attribute(api, driver.Multiprocessors), int64(g.attribute(api, driver.L2Bytes))
	g.sharedBytes = int64(g.attribute(api, driver.MaxSharedBytes))
	return g, nil
}

func openGPU(api *driver.API, index int) (*gpu, error) {
	g, err := identifyGPU(api, index)
	if err != nil {
		return nil, err
	}
	if g.major < 8 {
		return nil, fmt.Errorf("GPU %d (%s) is sm_%d%d, and tsbench needs sm_80 or later; --backend host runs on the CPU",
			index, g.name, g.major, g.minor)
	}
	return g, api.Check(api.PrimaryCtxRetain(&g.context, g.device), fmt.Sprintf("opening GPU %d", index))
}

// isHopper reports whether the GPU runs sm_90a code.
func (g *gpu) isHopper() bool { return g.major == 9 && g.minor == 0 }

// attribute is 0 where the driver is too old to know it.
func (g *gpu) attribute(api *driver.API, which driver.Attribute) int {
	var value int32
	api.DeviceGetAttribute(&value, which, g.device)
	return int(value)
}

func (g *gpu) describe(monitor *nvml.Library) report.GPU {
	state := monitor.State(g.busID)
	g.throttling = slices.Compact(slices.Sorted(slices.Values(slices.Concat(g.throttling, state.Throttling))))
	return report.GPU{
		Index: g.index, Name: g.name, UUID: g.uuid, BusID: g.busID,
		Capability: fmt.Sprintf("%d.%d", g.major, g.minor), SMs: g.sms, MemoryBytes: g.memoryBytes,
		SMClockMHz: int(state.SM), MaxSMClockMHz: int(state.MaxSM), MemoryClockMHz: int(state.Memory),
		Throttling: g.throttling,
	}
}

// checker keeps the first error of a series of calls.
type checker struct {
	api *driver.API
	err error
}

// do reports whether every call so far has succeeded.
func (c *checker) do(result driver.Result, doing string) bool {
	return c.keep(c.api.Check(result, doing))
}

func (c *checker) keep(err error) bool {
	if c.err == nil {
		c.err = err
	}
	return c.err == nil
}
