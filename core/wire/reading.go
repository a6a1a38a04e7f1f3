package wire

import (
	"slices"
	"time"
)

// A Reading is what a node says about itself. It goes straight to every peer, the latest wins,
// and it is never stored.
type Reading struct {
	Version   uint64         `cbor:"1,keyasint"`
	Profile   Profile        `cbor:"2,keyasint"`
	Links     []Link         `cbor:"3,keyasint,omitempty"`
	Shelf     Shelf          `cbor:"4,keyasint"`
	Downloads []Download     `cbor:"5,keyasint,omitempty"`
	Runners   []RunnerReport `cbor:"6,keyasint,omitempty"`
	Demands   []Demand       `cbor:"7,keyasint,omitempty"`
}

// A Demand says that a node has requests, waiting or being answered, for a model that is loaded on
// demand or is to be.
type Demand struct {
	Model ModelID `cbor:"1,keyasint"`
	// KeepAlive is that of the latest request.
	KeepAlive time.Duration `cbor:"2,keyasint,omitempty"`
	// Load says that the node knows of no instance.
	Load bool `cbor:"3,keyasint,omitempty"`
}

// Runner returns the node's report on its rank of a generation.
func (r Reading) Runner(g Generation) (RunnerReport, bool) {
	for _, report := range r.Runners {
		if report.Assignment.Generation == g {
			return report, true
		}
	}
	return RunnerReport{}, false
}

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

// A Link is a peer that a node hears, and is heard by.
type Link struct {
	Peer NodeID `cbor:"1,keyasint"`
	// Addr is the "ip:port" at which the node reaches the peer's mesh.
	Addr string `cbor:"2,keyasint"`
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

// A Shelf is the complete models on a node's disks, and the room left beside them.
type Shelf struct {
	Models        []LocalModel `cbor:"1,keyasint,omitempty"`
	DiskTotal     int64        `cbor:"2,keyasint,omitempty"`
	DiskAvailable int64        `cbor:"3,keyasint,omitempty"`
}

// Card returns the card of a model that is on the shelf.
func (s Shelf) Card(model ModelID) (Card, bool) {
	if i := slices.IndexFunc(s.Models, func(local LocalModel) bool { return local.Card.Model == model }); i >= 0 {
		return s.Models[i].Card, true
	}
	return Card{}, false
}

// Holds reports whether the model is on the shelf.
func (s Shelf) Holds(model ModelID) bool {
	_, ok := s.Card(model)
	return ok
}

// A LocalModel is a complete copy of a model.
type LocalModel struct {
	Card Card   `cbor:"1,keyasint"`
	Dir  string `cbor:"2,keyasint"`
	// Bytes is the size of all its files.
	Bytes    int64 `cbor:"3,keyasint,omitempty"`
	ReadOnly bool  `cbor:"4,keyasint,omitempty"`
}

// A Download is a fetch in progress.
type Download struct {
	Model ModelID `cbor:"1,keyasint"`
	Dir   string  `cbor:"2,keyasint,omitempty"`
	// Done of Total bytes are on disk. Resumed of them were there before this fetch began.
	Done           int64 `cbor:"3,keyasint,omitempty"`
	Total          int64 `cbor:"4,keyasint,omitempty"`
	Resumed        int64 `cbor:"5,keyasint,omitempty"`
	BytesPerSecond int64 `cbor:"6,keyasint,omitempty"`
	FilesDone      int   `cbor:"7,keyasint,omitempty"`
	Files          int   `cbor:"8,keyasint,omitempty"`
}

// TimeLeft returns how long the rest takes at the present speed, or zero if nothing is arriving.
func (d Download) TimeLeft() time.Duration {
	if d.BytesPerSecond <= 0 {
		return 0
	}
	return time.Duration((d.Total-d.Done)/d.BytesPerSecond) * time.Second
}

// A RunnerReport is the state of one rank. It carries the whole assignment, so that a master that
// has never heard of it can keep it.
type RunnerReport struct {
	Assignment Assignment `cbor:"1,keyasint"`
	Phase      Phase      `cbor:"2,keyasint"`
	// Progress rises whenever the rank gets work done.
	Progress     uint64 `cbor:"3,keyasint,omitempty"`
	LayersLoaded int    `cbor:"4,keyasint,omitempty"`
	// Requests are those that rank 0 holds.
	Requests []RequestID `cbor:"5,keyasint,omitempty"`
	// Proven says that the generation has given healthy service.
	Proven bool `cbor:"6,keyasint,omitempty"`
	// Failure is set when Phase is Failed.
	Failure *Failure `cbor:"7,keyasint,omitempty"`
	// Tried says that rank 0 has been given a request.
	Tried bool `cbor:"8,keyasint,omitempty"`
	// Prefixes are fingerprints of how rank 0's latest prompts began.
	Prefixes []uint32 `cbor:"9,keyasint,omitempty"`
}

// Phase is how far a rank has come.
type Phase string

// The phases, in order. The runner process reports those from Connecting to Decoding.
const (
	Preparing  Phase = "preparing" // Getting the model's files and the runner's environment.
	Prepared   Phase = "prepared"  // Waiting for the other ranks to be prepared too.
	Starting   Phase = "starting"
	Connecting Phase = "connecting"
	Loading    Phase = "loading"
	WarmingUp  Phase = "warming_up"
	Idle       Phase = "idle"
	Prefilling Phase = "prefilling" // Reading a prompt, perhaps between decode steps.
	Decoding   Phase = "decoding"   // Only decoding.
	Failed     Phase = "failed"
)

// Ready reports whether a rank in this phase can serve.
func (p Phase) Ready() bool { return p == Idle || p == Prefilling || p == Decoding }
