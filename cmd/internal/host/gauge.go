package host

import (
	"exo/core/input"
	"exo/core/wire"
	"exo/native/bandwidth"
	"exo/native/hardware"
)

// gauge measures a CPU's memory itself. Only MLX can reach a GPU's.
func (h *Host) gauge() input.Gauged {
	measure := func() (int64, error) { return bandwidth.OfCPU(h.settings.Threads) }
	if hardware.Backend() != wire.CPU {
		measure = func() (int64, error) { return h.engine.Bandwidth(h.background) }
	}
	bytesPerSecond, err := measure()
	if err != nil && h.background.Err() == nil {
		h.log.Warn("cannot measure the memory's bandwidth", "error", err)
	}
	return input.Gauged{BytesPerSecond: bytesPerSecond}
}
