package overview

import (
	"strings"

	"exo/core"
	"exo/core/cluster"
)

// A Node is a connected member of the cluster. Unknown numbers are zero.
type Node struct {
	ID cluster.NodeID `json:"id"`
	// Name is the host name, plus an id prefix if another member has the same one.
	Name    string `json:"name"`
	Machine string `json:"machine"`
	// Shape is studio, mini or laptop for a Mac that is one, and otherwise computer.
	Shape   string `json:"shape"`
	Chip    string `json:"chip"`
	OS      string `json:"os"`
	Release string `json:"release"`
	// Backend is empty if MLX runs no models there, and Device then says why. Otherwise Device names the
	// hardware.
	Backend cluster.Backend `json:"backend"`
	Device  string          `json:"device"`
	// Engines is empty if the node runs no models at all.
	Engines []Engine `json:"engines"`
	// GPUs are llama.cpp's. GPUProblem says why it leaves one unused.
	GPUs       []GPU  `json:"gpus"`
	GPUProblem string `json:"gpu_problem"`
	Leaving    bool   `json:"leaving"`
	// Drained says that an operator wants no shards on it.
	Drained bool `json:"drained"`

	MemoryBytes          int64 `json:"memory_bytes"`
	MemoryUsedBytes      int64 `json:"memory_used_bytes"`
	MemoryReservedBytes  int64 `json:"memory_promised_bytes"`
	MemoryBytesPerSecond int64 `json:"memory_bytes_per_second"`
	// These are of the GPUs together.
	VRAMBytes         int64 `json:"vram_bytes"`
	VRAMUsedBytes     int64 `json:"vram_used_bytes"`
	GPUBytesPerSecond int64 `json:"gpu_bytes_per_second"`

	DiskBytes     int64 `json:"disk_bytes"`
	DiskFreeBytes int64 `json:"disk_free_bytes"`
	// ModelsDir is the first directory that it downloads to.
	ModelsDir string `json:"models_dir"`
	// Load is from 0 to 1, on the device that runners use.
	Load    float64 `json:"load"`
	Celsius float64 `json:"celsius"`
	Watts   float64 `json:"watts"`

	Interfaces []Interface `json:"interfaces"`
	// RDMA are the devices that are up.
	RDMAEnabled   bool     `json:"rdma_enabled"`
	RDMA          []string `json:"rdma"`
	BridgeEnabled bool     `json:"bridge_enabled"`
}

// An Interface is one address of a node.
type Interface struct {
	Name     string                `json:"name"`
	IP       string                `json:"ip"`
	Kind     cluster.InterfaceKind `json:"kind"`
	Megabits int                   `json:"megabits"`
}

func nodes(view core.View, members []core.NodeView) []Node {
	reserved := map[cluster.NodeID]cluster.Reservations{}
	for _, instance := range view.State.Instances {
		for _, shard := range view.State.Reserved(instance) {
			sum := reserved[shard.Node]
			sum.Add(&shard, 0)
			reserved[shard.Node] = sum
		}
	}
	all := make([]Node, len(members))
	for i, member := range members {
		all[i] = node(member)
		left, _ := member.Memory.Unreserved(member.Status.Profile.Llama, cluster.Safetensors, reserved[member.Node])
		all[i].Name, all[i].MemoryReservedBytes = view.NodeName(member.Node), member.Memory.Available+member.Memory.Held-left
	}
	return all
}

func node(member core.NodeView) Node {
	p, inventory := member.Status.Profile, member.Status.Inventory
	n := Node{
		ID: member.Node, Machine: p.Machine, Shape: shape(p.Machine), Chip: p.Chip, OS: strings.TrimSpace(p.OSVersion), Release: p.Release,
		Backend: p.Backend, Device: p.Device, Leaving: member.Leaving, Drained: member.Status.Drained,
		MemoryBytes: member.Memory.Total, MemoryUsedBytes: max(member.Memory.Total-member.Memory.Available, 0),
		MemoryBytesPerSecond: member.Status.Bandwidth, DiskBytes: inventory.DiskTotal, DiskFreeBytes: inventory.DiskAvailable, ModelsDir: inventory.Dir,
		Interfaces: []Interface{}, RDMAEnabled: p.RDMAEnabled, RDMA: []string{}, BridgeEnabled: p.Bridge != nil && p.Bridge.Enabled,
		Engines: Engines(p), GPUs: []GPU{}, GPUProblem: p.Llama.Problem, GPUBytesPerSecond: member.Status.GPUBandwidth,
		VRAMBytes: member.Memory.VRAM.Total, VRAMUsedBytes: member.Memory.VRAM.Total - member.Memory.VRAM.Available,
	}
	for _, gpu := range p.Llama.GPUs {
		n.GPUs = append(n.GPUs, GPU{gpu.Name, gpu.VRAMBytes, gpu.SharedBytes})
	}
	if u := member.Usage; u != nil {
		load := u.PerformanceCPUUsage
		if p.Backend == cluster.Metal || p.Backend == cluster.CUDA {
			load = u.GPUUsage
		}
		n.Load, n.Celsius, n.Watts = float64(load)/1000, float64(u.MilliCelsius)/1000, float64(u.Milliwatts)/1000
	}
	for _, i := range p.Interfaces {
		n.Interfaces = append(n.Interfaces, Interface(i))
	}
	for _, port := range p.RDMA {
		n.RDMA = append(n.RDMA, port.Device)
	}
	return n
}
