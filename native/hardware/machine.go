// Package hardware describes the machine, and measures its memory, utilization, temperature and power.
package hardware

import (
	"cmp"
	"context"
	"log/slog"
	"net/netip"
	"os"
	"sync"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/mem"

	"exo/core/cluster"
	"exo/native/internal/nvidia"
	"exo/native/internal/tool"
)

// sampleTTL is how long a GPU sample stays valid.
const sampleTTL = 30 * time.Second

// Config holds the operator's settings.
type Config struct {
	// Backend is the one that MLX is installed for, and Llama what llama.cpp is built for.
	Backend           cluster.Backend
	Llama             Choice
	NoWorker, GPUOnly bool
	// Bind, if valid, is the only address that the node listens on.
	Bind       netip.Addr
	MacmonPath string
	// Reserve is RAM that runners must leave free.
	Reserve int64
	Log     *slog.Logger
}

// A Machine is safe for concurrent use. None of its methods waits for a process, except Watch.
type Machine struct {
	config   Config
	ramBytes int64

	mu         sync.Mutex
	sensors    *sensors
	workingSet int64
	library    *library // nil until llama.cpp has been prepared
	// nvidias has the latest sample of each NVIDIA GPU, by its position.
	nvidias map[int]nvidiaSample
	// gpu and usage are the latest sample of MLX's GPU from nvidia-smi or macmon, taken at sampledAt.
	gpu       nvidia.Sample
	usage     cluster.Usage
	sampledAt time.Time
}

type nvidiaSample struct {
	nvidia.Sample
	at time.Time
}

// New returns a machine. It starts no process until Watch.
func New(config Config) *Machine {
	m := &Machine{config: config, sensors: findSensors(os.DirFS("/")), nvidias: map[int]nvidiaSample{}}
	if ram, err := mem.VirtualMemory(); err == nil { // Memory reports the error.
		m.ramBytes = int64(ram.Total)
	}
	return m
}

// Watch samples the GPU with nvidia-smi or macmon until the context ends. It calls changed when an NVIDIA
// GPU starts to answer, since that changes the profile and the memory.
func (m *Machine) Watch(ctx context.Context, changed func()) {
	feed := tool.Feed{Timeout: sampleTTL, OnFailure: func(err error) { m.config.Log.Warn("cannot measure the GPU", "error", err) }}
	switch {
	case m.config.NoWorker:
	case m.config.Backend == cluster.Metal:
		feed.Command, feed.OnLine = macmonCommand(m.config.MacmonPath), func(line string) error {
			usage, err := parseMacmon(line)
			if err == nil {
				m.record(usage, nvidia.Sample{})
			}
			return err
		}
	case m.UsesNVIDIA():
		feed.Command, feed.OnLine = nvidia.SampleCommand(), func(line string) error {
			gpu, err := nvidia.ParseSample(line)
			if err == nil && gpu.Position >= 0 && m.recordNVIDIA(gpu) {
				changed()
			}
			return err
		}
	}
	if feed.Command != nil {
		feed.Follow(ctx)
	}
}

// UsesNVIDIA reports whether an engine computes on GPUs whose names and memory only Watch can tell.
func (m *Machine) UsesNVIDIA() bool { return m.config.Backend == cluster.CUDA || m.config.Llama.nvidia }

// recordNVIDIA stores a sample, and reports whether that GPU's previous one had expired.
func (m *Machine) recordNVIDIA(gpu nvidia.Sample) bool {
	if gpu.Position == 0 && m.config.Backend == cluster.CUDA {
		m.record(cluster.Usage{GPUUsage: milli(gpu.Percent / 100), MilliCelsius: milli(gpu.Celsius), Milliwatts: milli(gpu.Watts)}, gpu)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	expired := time.Since(m.nvidias[gpu.Position].at) > sampleTTL
	m.nvidias[gpu.Position] = nvidiaSample{gpu, time.Now()}
	return expired
}

func (m *Machine) record(usage cluster.Usage, gpu nvidia.Sample) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.usage, m.gpu, m.sampledAt = usage, gpu, time.Now()
}

func (m *Machine) stale() bool { return time.Since(m.sampledAt) > sampleTTL }

func (m *Machine) gpuLost() bool { return m.gpu.Name != "" && m.stale() }

// Usage returns utilization, temperature and power since the last call.
func (m *Machine) Usage() *cluster.Usage {
	m.mu.Lock()
	defer m.mu.Unlock()
	var usage cluster.Usage
	if !m.stale() {
		if usage = m.usage; m.config.Backend == cluster.Metal {
			return &usage
		}
	}
	if percents, err := cpu.Percent(0, false); err == nil && len(percents) > 0 {
		usage.PerformanceCPUUsage = milli(percents[0] / 100)
	}
	usage.MilliCelsius = cmp.Or(usage.MilliCelsius, m.sensors.milliCelsius())
	usage.Milliwatts += m.sensors.milliwatts(time.Now())
	return &usage
}

// SetWorkingSet replaces the estimated working set size with the one that Metal reports.
func (m *Machine) SetWorkingSet(bytes int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.workingSet = bytes
}
