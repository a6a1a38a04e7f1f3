package host

import (
	"context"
	"sync"
	"time"

	"exo/core/input"
	"exo/core/wire"
	"exo/native/hardware"
	"exo/native/ports"
)

const (
	measureInterval = time.Second
	surveyInterval  = 30 * time.Second
)

// A machine is the hardware, and what the last survey found of it.
type machine struct {
	*hardware.Machine

	surveying  sync.Mutex // guards the rest, and keeps an old survey from overtaking a newer one
	ports      ports.Ports
	device     string
	workingSet int64
}

func (h *Host) openMachine() {
	s := h.settings
	h.machine.Machine = hardware.New(hardware.Config{
		Backend: hardware.Backend(), NoWorker: s.NoWorker, GPUOnly: s.GPUOnly, Bind: s.Bind, MacmonPath: s.MacmonPath, Log: h.log,
	})
}

// watchMachine keeps the core's picture of memory, addresses and disks up to date.
func (h *Host) watchMachine() {
	// A network drive can take long to scan, and must not hold up the figures for memory.
	h.tasks.Go(func() {
		h.scan()
		h.every(surveyInterval, h.scan)
	})
	h.tasks.Go(func() {
		h.survey()
		h.every(surveyInterval, h.survey)
	})
	h.tasks.Go(func() {
		h.machine.Watch(h.background, func() {
			h.measure()
			h.survey()
		})
	})
	h.tasks.Go(h.watchCards)
	h.tasks.Go(h.watchDamage)
	h.every(measureInterval, h.measure)
}

func (h *Host) every(interval time.Duration, do func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			do()
		case <-h.background.Done():
			return
		}
	}
}

// survey adds to the profile what takes too long to learn while the node starts.
func (h *Host) survey() {
	m := &h.machine
	m.surveying.Lock()
	defer m.surveying.Unlock()
	if err := m.ports.Survey(h.background); err != nil && h.background.Err() == nil {
		h.log.Warn("cannot survey the network ports", "error", err)
	}
	profile := h.profile()
	m.ports.AddTo(&profile)
	h.emit(input.Profiled{Profile: profile})

	if profile.Device != m.device {
		m.device = profile.Device
		h.log.Info("device for models: " + m.device)
	}
	if profile.Backend == wire.Metal && m.workingSet == 0 {
		m.workingSet = h.engine.WorkingSet(h.background)
		m.SetWorkingSet(m.workingSet)
	}
}

// checkRDMA tells the core of a dead port before the runner's failure does, so that the next
// placement leaves it out.
func (h *Host) checkRDMA(ctx context.Context, devices []string) error {
	err := ports.CheckRDMA(ctx, devices)
	if err != nil && ctx.Err() == nil {
		h.survey()
	}
	return err
}

func (h *Host) profile() wire.Profile {
	profile := h.machine.Profile()
	profile.Release, profile.RunnerPorts = h.release, h.settings.RunnerPorts
	profile.Features = h.features()
	return profile
}

func (h *Host) features() []wire.Feature {
	features := []wire.Feature{wire.ReadsImages}
	if h.settings.Disaggregation {
		features = append(features, wire.SharesPrefill)
	}
	if h.settings.ImageModels {
		features = append(features, wire.DrawsImages)
	}
	return features
}

func (h *Host) measure() {
	if memory, err := h.memory(); err == nil {
		h.emit(input.Measured{Memory: memory, Usage: h.machine.Usage()})
	}
}

func (h *Host) memory() (wire.Memory, error) {
	var held hardware.Held
	if h.runners != nil {
		held.Resident, held.OnGPU = h.runners.HeldBytes()
	}
	memory, err := h.machine.Memory(held)
	if override := h.settings.MemoryOverride; override != 0 {
		memory.Available, memory.Held = override, 0
	}
	return memory, err
}
