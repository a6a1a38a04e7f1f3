package hardware

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"

	"github.com/shirou/gopsutil/v4/mem"

	"exo/core/wire"
)

// Memory measures what this process and its children may use. It leaves Held zero.
func Memory() (wire.Memory, error) {
	ram, err := mem.VirtualMemory()
	if err != nil {
		return wire.Memory{}, fmt.Errorf("measure memory: %w", err)
	}
	memory := wire.Memory{Total: int64(ram.Total), Available: int64(ram.Available)}
	if swap, err := mem.SwapMemory(); err == nil {
		memory.SwapTotal, memory.SwapAvailable = int64(swap.Total), int64(swap.Free)
	}
	return withinCgroups(os.DirFS("/"), memory), nil
}

// A cgroupLayout says where one version of Linux's control groups keeps its memory figures.
type cgroupLayout struct {
	mount, limit, usage string
	// pageCache are the entries of memory.stat that count as usage but are given up on demand.
	pageCache [2]string
}

// cgroupLayouts is keyed by the controller that /proc/self/cgroup names; version 2 names none.
var cgroupLayouts = map[string]cgroupLayout{
	"": {
		mount: "sys/fs/cgroup", limit: "memory.max", usage: "memory.current",
		pageCache: [2]string{"active_file", "inactive_file"},
	},
	"memory": {
		mount: "sys/fs/cgroup/memory", limit: "memory.limit_in_bytes", usage: "memory.usage_in_bytes",
		pageCache: [2]string{"total_active_file", "total_inactive_file"},
	},
}

// withinCgroups lowers the figures to the limits of our control group and of each one above it.
func withinCgroups(root fs.FS, memory wire.Memory) wire.Memory {
	machineTotal := memory.Total
	for line := range strings.SplitSeq(readText(root, "proc/self/cgroup"), "\n") {
		_, membership, _ := strings.Cut(line, ":")
		controller, group, _ := strings.Cut(membership, ":")
		layout, known := cgroupLayouts[controller]
		if !known || group == "" {
			continue
		}
		for dir := path.Join(layout.mount, group); strings.HasPrefix(dir, layout.mount); dir = path.Dir(dir) {
			if limit := number(readText(root, path.Join(dir, layout.limit))); limit > 0 && limit < machineTotal {
				memory.Total = min(memory.Total, limit)
				memory.Available = min(memory.Available, max(0, limit-layout.used(root, dir)))
			}
		}
	}
	return memory
}

func (l cgroupLayout) used(root fs.FS, dir string) int64 {
	used := number(readText(root, path.Join(dir, l.usage)))
	for _, key := range l.pageCache {
		used -= number(readField(root, path.Join(dir, "memory.stat"), key, " "))
	}
	return max(0, used)
}

// number returns zero for anything else, such as the "max" of a group without a limit.
func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}
