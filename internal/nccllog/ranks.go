package nccllog

import (
	"fmt"
	"slices"
)

// listedRanks returns the ranks in all and those in the first rank's group,
// whose figures the table shows. Both are 0 without a list of devices.
func (s *sweep) listedRanks() (all, group int) {
	// JSON lists only the first device of each process, so count processes.
	per := max(s.perProcess, 1)
	processes, outside := 0, map[int]bool{}
	for _, d := range s.devices {
		if d.Rank < 0 || d.Rank >= MaxRanks || per > MaxRanks {
			return 0, 0
		}
		processes = max(processes, d.Rank/per+1)
		if d.Group != s.devices[0].Group {
			outside[d.Rank/per] = true
		}
	}
	if s.timed.params != "" && len(s.devices) == processes*per { // tsbench's own groups may divide a process
		return len(s.devices), len(slices.DeleteFunc(slices.Clone(s.devices), func(d device) bool { return d.Group != s.devices[0].Group }))
	}
	return processes * per, (processes - len(outside)) * per
}

func (s *sweep) hosts() (names []string) {
	for _, d := range s.devices {
		names = append(names, d.Host)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// nodes counts the hosts of a complete list of devices. Otherwise it is opt's count, which may be 0.
func (s *sweep) nodes(ranks int, opt Options) (int, error) {
	per, processes := max(s.perProcess, 1), map[int]bool{}
	for _, d := range s.devices {
		processes[d.Rank/per] = true
	}
	hosts := len(s.hosts())
	switch {
	case len(processes)*per >= ranks:
		if opt.Nodes > 0 && opt.Nodes != hosts {
			s.notef("the log lists %d node(s), so --nodes %d does not apply", hosts, opt.Nodes)
		}
		return hosts, nil
	case opt.Nodes > 0 && (ranks%opt.Nodes != 0 || opt.Nodes < hosts):
		return 0, fmt.Errorf("--nodes %d does not fit %d ranks on at least %d host(s): give a divisor of the ranks", opt.Nodes, ranks, max(hosts, 1))
	case hosts > 0 && opt.Nodes == 0:
		s.notef("the list of devices is incomplete, with %d of %d ranks, so the number of nodes is unknown: give it with --nodes", len(s.devices), ranks)
	}
	return opt.Nodes, nil
}

// groupParam says where the ranks of the first rank's group lie, as NCCL_TESTS_SPLIT left
// them. It is empty for neighbours.
func (s *sweep) groupParam(group, all int) string {
	if group == all {
		return ""
	}
	per := max(s.perProcess, 1)
	var members []int // processes
	for _, d := range s.devices {
		if d.Group == s.devices[0].Group {
			members = append(members, d.Rank/per)
		}
	}
	slices.Sort(members)
	members = slices.Compact(members)
	if len(members) < 2 {
		return ""
	}
	stride := members[1] - members[0]
	for i, member := range members {
		if member != members[0]+i*stride || stride > 1 && per > 1 {
			return "split=irregular"
		}
	}
	if stride == 1 {
		return ""
	}
	return fmt.Sprintf("stride=%d", stride)
}
