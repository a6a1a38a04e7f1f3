package wire

// A Profile describes a machine.
type Profile struct {
	// Name is the host name, Machine the hardware model and Chip the processor.
	Name      string `cbor:"1,keyasint,omitempty"`
	Machine   string `cbor:"2,keyasint,omitempty"`
	Chip      string `cbor:"3,keyasint,omitempty"`
	OSVersion string `cbor:"4,keyasint,omitempty"`
	OSBuild   string `cbor:"5,keyasint,omitempty"`
	// Release is exo's version.
	Release string `cbor:"6,keyasint,omitempty"`
	// Backend is what the node's runners compute on. It is empty if the node holds no shards.
	Backend    Backend     `cbor:"7,keyasint,omitempty"`
	Interfaces []Interface `cbor:"8,keyasint,omitempty"`
	// RunnerPorts are the TCP ports that the node's runners may listen on.
	RunnerPorts PortRange `cbor:"9,keyasint"`
	// RDMA is empty unless the machine has it switched on.
	RDMA []RDMAPort `cbor:"10,keyasint,omitempty"`
}

// An RDMAPort is a Thunderbolt port that has an RDMA device.
type RDMAPort struct {
	Device string `cbor:"1,keyasint"`
	// Domain is the port's UUID, and Peer that of the port at the other end of its cable, if any.
	Domain string `cbor:"2,keyasint"`
	Peer   string `cbor:"3,keyasint,omitempty"`
	Speed  string `cbor:"4,keyasint,omitempty"`
}

// Reaches reports whether a cable joins two ports, as both of them see it.
func (p RDMAPort) Reaches(other RDMAPort) bool {
	return p.Peer != "" && p.Peer == other.Domain && other.Peer == p.Domain
}

// Backend is an MLX device.
type Backend string

// The backends, by their names in the API.
const (
	CPU   Backend = "MlxCpu"
	Metal Backend = "MlxMetal"
	CUDA  Backend = "MlxCuda"
)

// An Interface is one address of one network interface.
type Interface struct {
	Name string `cbor:"1,keyasint"`
	IP   string `cbor:"2,keyasint"`
}

// A PortRange includes both its ends.
type PortRange struct {
	First int `cbor:"1,keyasint,omitempty"`
	Last  int `cbor:"2,keyasint,omitempty"`
}

// Memory is in bytes.
type Memory struct {
	Total     int64 `cbor:"1,keyasint,omitempty"`
	Available int64 `cbor:"2,keyasint,omitempty"`
	// Held is in use by the node's own runners, and so missing from Available.
	Held          int64 `cbor:"3,keyasint,omitempty"`
	SwapTotal     int64 `cbor:"4,keyasint,omitempty"`
	SwapAvailable int64 `cbor:"5,keyasint,omitempty"`
}

// Usage is how hard a machine works. Zero is unknown.
type Usage struct {
	// The usages are in thousandths.
	GPUUsage            int `cbor:"1,keyasint,omitempty"`
	PerformanceCPUUsage int `cbor:"2,keyasint,omitempty"`
	EfficiencyCPUUsage  int `cbor:"3,keyasint,omitempty"`
	MilliCelsius        int `cbor:"4,keyasint,omitempty"`
	Milliwatts          int `cbor:"5,keyasint,omitempty"`
}
