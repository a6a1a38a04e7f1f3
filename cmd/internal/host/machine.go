package host

import (
	"time"

	"exo/core/input"
	"exo/core/wire"
	"exo/native/engine"
	"exo/native/hardware"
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
		h.every(surveyInterval, func() {
			h.emit(input.Profiled{Profile: h.profile()})
			h.scan()
		})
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

func (h *Host) scan() {
	h.shelfMu.Lock()
	defer h.shelfMu.Unlock()
	shelf := h.models.Scan()
	for i, local := range shelf.Models {
		shelf.Models[i].Card = engine.WithProvenSplits(local.Card)
	}
	h.emit(input.Scanned{Shelf: shelf})
}

func (h *Host) profile() wire.Profile {
	profile := hardware.Profile()
	profile.Release, profile.RunnerPorts = h.release, h.settings.RunnerPorts
	if h.settings.NoWorker {
		profile.Backend = ""
	}
	return profile
}

func (h *Host) memory() (wire.Memory, error) {
	memory, err := hardware.Memory()
	if override := h.settings.MemoryOverride; override != 0 {
		memory.Available = override
	} else if h.runners != nil {
		memory.Held = h.runners.HeldBytes()
	}
	return memory, err
}
