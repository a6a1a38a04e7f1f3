package host

import (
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
	h.every(measureInterval, func() {
		if memory, err := h.memory(); err == nil {
			h.emit(input.Measured{Memory: memory})
		}
	})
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
	profile := h.profile()
	var found ports.Ports
	if err := found.Survey(h.background); err != nil && h.background.Err() == nil {
		h.log.Warn("cannot tell where the Thunderbolt cables lead", "error", err)
	}
	found.AddTo(&profile)
	h.emit(input.Profiled{Profile: profile})
}

func (h *Host) hardware() *hardware.Machine {
	return hardware.New(hardware.Config{Backend: hardware.Backend(), Bind: h.settings.Bind, Log: h.log})
}

func (h *Host) profile() wire.Profile {
	profile := h.hardware().Profile()
	profile.Release, profile.RunnerPorts = h.release, h.settings.RunnerPorts
	if h.settings.NoWorker {
		profile.Backend = ""
	}
	return profile
}

func (h *Host) memory() (wire.Memory, error) {
	memory, err := h.hardware().Memory(hardware.Held{})
	if override := h.settings.MemoryOverride; override != 0 {
		memory.Available = override
	} else if h.runners != nil {
		memory.Held = max(h.runners.HeldBytes())
	}
	return memory, err
}
