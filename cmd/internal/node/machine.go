package node

import (
	"context"
	"errors"
	"sync"
	"time"

	"exo/core/cluster"
	"exo/core/input"
	"exo/http/overview"
	"exo/native/bandwidth"
	"exo/native/engine"
	"exo/native/hardware"
	"exo/native/ports"
)

const (
	measureInterval = time.Second
	refreshInterval = 30 * time.Second
	batteryInterval = 5 * time.Second
)

// A machine is the hardware, and the result of its last probe.
type machine struct {
	*hardware.Machine
	llama hardware.Choice

	profileMu  sync.Mutex // guards the rest, and keeps profiles in order
	ports      ports.Ports
	devices    string
	workingSet int64
}

func (n *Node) openMachine() {
	s := n.settings
	n.machine.llama = hardware.ChooseAccelerator(s.GGUFDevice)
	n.machine.Machine = hardware.New(hardware.Config{
		Backend: hardware.Backend(), Llama: n.machine.llama, NoWorker: s.NoWorker, GPUOnly: s.GPUOnly, Bind: s.Bind, MacmonPath: s.MacmonPath,
		Reserve: int64(s.ReserveMemory), Log: n.log,
	})
}

// watchMachine sends the core regular updates on memory, addresses and disks.
func (n *Node) watchMachine() {
	// Scanning a network drive can be slow, and must not delay the memory samples.
	n.tasks.Go(func() {
		n.scan()
		n.every(refreshInterval, n.scan)
	})
	n.tasks.Go(func() {
		n.refreshProfile()
		n.every(refreshInterval, n.refreshProfile)
	})
	n.tasks.Go(func() {
		n.machine.Watch(n.background, func() {
			n.measure()
			n.refreshProfile()
		})
	})
	if n.settings.DrainOnBattery {
		n.tasks.Go(func() {
			n.samplePower()
			n.every(batteryInterval, n.samplePower)
		})
	}
	n.tasks.Go(n.watchCards)
	n.tasks.Go(n.watchDamage)
	n.every(measureInterval, n.measure)
}

func (n *Node) every(interval time.Duration, do func()) {
	for ticks := time.Tick(interval); ; {
		select {
		case <-ticks:
			do()
		case <-n.background.Done():
			return
		}
	}
}

// refreshProfile sends the core a full profile, including the probes that are too slow for start-up.
func (n *Node) refreshProfile() {
	m := &n.machine
	m.profileMu.Lock()
	defer m.profileMu.Unlock()
	if err := m.ports.Refresh(n.background); err != nil && n.background.Err() == nil {
		n.log.Warn("cannot list the network ports", "error", err)
	}
	profile := n.profile()
	m.ports.AddTo(&profile)
	n.emit(input.Profiled{Profile: profile})

	if gguf := overview.LlamaDevice(profile.Llama); profile.Device+gguf+profile.Llama.Problem != m.devices {
		m.devices = profile.Device + gguf + profile.Llama.Problem
		n.log.Info("device for models: "+profile.Device, "gguf", gguf)
		if profile.Llama.Problem != "" {
			n.log.Warn("a GPU is not used for GGUF models", "reason", profile.Llama.Problem)
		}
	}
	if profile.Backend == cluster.Metal && m.workingSet == 0 {
		m.workingSet = n.engine.WorkingSet(n.background)
		if gpus := n.engine.Library().Devices; m.workingSet == 0 && len(gpus) > 0 {
			m.workingSet = gpus[0].TotalBytes
		}
		m.SetWorkingSet(m.workingSet)
	}
}

// prepareEngine builds an environment. By the time that it returns, the core has been told which GPUs
// llama.cpp has found.
func (n *Node) prepareEngine(ctx context.Context, environment cluster.Environment) error {
	if err := n.engine.PrepareFor(ctx, environment); err != nil || environment != cluster.LlamaEnvironment || !n.machine.llama.Accelerator.IsGPU() {
		return err
	}
	library := n.engine.Library()
	var gpus []cluster.GPU
	for _, device := range library.Devices {
		gpus = append(gpus, cluster.GPU{Name: device.Name, Bus: device.Bus})
	}
	n.machine.SetLibrary(gpus, library.Problem)
	n.measure()
	n.refreshProfile()
	return nil
}

// checkRDMA refreshes the profile if a port is down. The core then learns of that before the runner fails,
// and the next placement avoids the port.
func (n *Node) checkRDMA(ctx context.Context, devices []string) error {
	err := ports.CheckRDMA(ctx, devices)
	if err != nil && ctx.Err() == nil {
		n.refreshProfile()
	}
	return err
}

func (n *Node) profile() cluster.Profile {
	profile := n.machine.Profile()
	profile.Release, profile.RunnerPorts, profile.API = n.release, n.settings.RunnerPorts, n.announcedURL()
	if !n.settings.NoWorker {
		profile.RunnerPorts, profile.TakenPorts = n.runnerPorts.Hold(n.settings.RunnerPorts)
	}
	if n.settings.Disaggregation {
		profile.Features = append(profile.Features, cluster.DisaggregationFeature)
	}
	if n.settings.ImageModels {
		profile.Features = append(profile.Features, cluster.ImageGenerationFeature)
	}
	return profile
}

func (n *Node) samplePower() { n.emit(input.PowerSampled{OnBattery: hardware.OnBattery(n.background)}) }

func (n *Node) measure() {
	if memory, err := n.memory(); err == nil {
		n.emit(input.UsageSampled{Memory: memory, Usage: n.machine.Usage()})
	}
}

func (n *Node) memory() (cluster.Memory, error) {
	var held hardware.Held
	if n.runners != nil {
		held.MLX.Resident, held.MLX.OnGPU = n.runners.HeldBytes(cluster.Safetensors)
		held.Llama.Resident, held.Llama.OnGPU = n.runners.HeldBytes(cluster.GGUF)
	}
	memory, err := n.machine.Memory(held)
	if override := n.settings.MemoryOverride; override != 0 {
		memory.Available, memory.Held = override, 0
	}
	return memory, err
}

// measureBandwidth measures memory bandwidth: in Go for the CPU, and through each engine for its GPUs.
func (n *Node) measureBandwidth() input.BandwidthMeasured {
	ram, ramErr := bandwidth.OfCPU(n.settings.Threads)
	mlx, mlxErr := ram, error(nil)
	if hardware.Backend() != cluster.CPU {
		mlx, mlxErr = n.engine.Bandwidth(n.background)
	}
	gpus, llamaErr := n.engine.MeasureGPUs(n.background)
	if err := errors.Join(ramErr, mlxErr, llamaErr); err != nil && n.background.Err() == nil {
		n.log.Warn("cannot measure the memory's bandwidth", "error", err)
	}
	return input.BandwidthMeasured{BytesPerSecond: mlx, RAM: ram, GPU: engine.JointBandwidth(gpus)}
}
