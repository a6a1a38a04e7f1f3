package hardware

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"

	"github.com/shirou/gopsutil/v4/mem"

	"exo/core/cluster"
)

// Held is the memory of the node's own runners, by their engine.
type Held struct{ MLX, Llama Footprint }

// A Footprint is the memory of some runners, as the system counts it and as they count it on GPUs.
type Footprint struct{ Resident, OnGPU int64 }

// Memory measures what the runners may use.
func (m *Machine) Memory(held Held) (cluster.Memory, error) {
	ram, err := mem.VirtualMemory()
	if err != nil {
		return cluster.Memory{}, fmt.Errorf("measure memory: %w", err)
	}
	memory := cluster.Memory{Total: int64(ram.Total), Available: available(ram)}
	if swap, err := mem.SwapMemory(); err == nil {
		memory.SwapTotal, memory.SwapAvailable = int64(swap.Total), int64(swap.Free)
	}
	memory = withinCgroups(os.DirFS("/"), memory)
	memory.Available = max(memory.Available-m.config.Reserve, 0)
	return m.onDevice(memory, held, wiredLimit()), nil
}

// availableOnMac counts the file cache as free, as Linux does. gopsutil counts only free and inactive
// pages, but a model that was just downloaded or read fills active ones.
func availableOnMac(ram *mem.VirtualMemoryStat, pageBytes int, sysctl func(name string) (uint32, error)) int64 {
	files, _ := sysctl("vm.page_pageable_external_count")
	purgeable, _ := sysctl("vm.page_purgeable_count")
	// gopsutil's free count includes speculative pages, which are file pages too and would count twice.
	free, _ := sysctl("vm.page_free_count")
	reclaimable := (uint64(free) + uint64(files) + uint64(purgeable)) * uint64(pageBytes)
	return int64(min(max(ram.Available, reclaimable), ram.Total))
}

// onDevice turns the system's figures into those of the devices that the runners compute on.
func (m *Machine) onDevice(memory cluster.Memory, held Held, wiredLimit int64) cluster.Memory {
	m.mu.Lock()
	defer m.mu.Unlock()
	vram, inVRAM := m.vram(held)
	inRAM := max(held.Llama.Resident, held.Llama.OnGPU-inVRAM)
	memory.VRAM, memory.Held = vram, max(held.MLX.Resident, held.MLX.OnGPU)+inRAM
	if m.gpu.TotalBytes > 0 {
		memory.RAM = cluster.Pool{Total: memory.Total, Available: memory.Available, Held: inRAM}
		others := max(m.gpu.TotalBytes-m.gpu.FreeBytes-held.MLX.OnGPU, 0)
		memory.Total, memory.Available, memory.Held = m.gpu.TotalBytes, m.gpu.FreeBytes, held.MLX.OnGPU+min(inVRAM, others)
	}
	if m.gpuLost() {
		memory.Available = 0
	}
	if m.config.Backend == cluster.Metal {
		limit := cmp.Or(wiredLimit, m.workingSet, usualWorkingSet(memory.Total))
		memory.Available = min(memory.Available, max(0, limit-memory.Held))
	}
	return memory
}

// usualWorkingSet is a lower bound on the memory that macOS lets Metal keep resident.
func usualWorkingSet(total int64) int64 {
	if total <= 32<<30 {
		return total / 3 * 2
	}
	return total / 4 * 3
}

// A cgroupLayout says where cgroup v1 or v2 keeps its memory counters.
type cgroupLayout struct {
	mount, limit, usage string
	// pageCache are the entries of memory.stat that count as usage but are reclaimable.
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

// withinCgroups caps the memory at the limits of this process's cgroup and its ancestors.
func withinCgroups(root fs.FS, memory cluster.Memory) cluster.Memory {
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

// number parses an integer. Anything else, such as the "max" of an unlimited cgroup, is zero.
func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}
