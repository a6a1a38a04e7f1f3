package node

import (
	"exo/core/cluster"
	"exo/core/input"
	"exo/native/bandwidth"
	"exo/native/hardware"
)

// measureBandwidth measures memory bandwidth: in Go for a CPU, and through MLX for a GPU.
func (n *Node) measureBandwidth() input.BandwidthMeasured {
	measure := func() (int64, error) { return bandwidth.OfCPU(n.settings.Threads) }
	if hardware.Backend() != cluster.CPU {
		measure = func() (int64, error) { return n.engine.Bandwidth(n.background) }
	}
	bytesPerSecond, err := measure()
	if err != nil && n.background.Err() == nil {
		n.log.Warn("cannot measure the memory's bandwidth", "error", err)
	}
	return input.BandwidthMeasured{BytesPerSecond: bytesPerSecond}
}
