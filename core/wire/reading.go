package wire

import (
	"net/netip"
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
	// Bandwidth is how many bytes a second the node's device reads from memory, once that is measured.
	Bandwidth int64    `cbor:"8,keyasint,omitempty"`
	KeyUse    []KeyUse `cbor:"9,keyasint,omitempty"`

	Pulls    []Pull    `cbor:"15,keyasint,omitempty"`
	Setbacks []Setback `cbor:"16,keyasint,omitempty"`
	// Verified are the pulls for which the node has checked its files.
	Verified []CommandID `cbor:"40,keyasint,omitempty"`
	// Mending are the models whose damaged files it is fetching again.
	Mending []ModelID `cbor:"41,keyasint,omitempty"`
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

// A Link is a peer that a node hears, and is heard by.
type Link struct {
	Peer NodeID `cbor:"1,keyasint"`
	// Addr is the "ip:port" at which the node reaches the peer's mesh.
	Addr string `cbor:"2,keyasint"`
	// Fastest is the best way to the peer that has been measured, if any has.
	Fastest *Path `cbor:"3,keyasint,omitempty"`
}

// FastestAddr returns the "ip:port" of the peer's mesh on the best way to it.
func (l Link) FastestAddr() string {
	if usual, err := netip.ParseAddrPort(l.Addr); err == nil && l.Fastest != nil {
		if ip, err := netip.ParseAddr(l.Fastest.IP); err == nil && ip != usual.Addr() {
			return netip.AddrPortFrom(ip, usual.Port()).String()
		}
	}
	return l.Addr
}

// A Path is one IPv4 address of a peer, as a probe found it.
type Path struct {
	IP string `cbor:"1,keyasint"`
	// Latency is half a round trip.
	Latency        time.Duration `cbor:"2,keyasint,omitempty"`
	BytesPerSecond int64         `cbor:"3,keyasint,omitempty"`
}

// Time returns how long so many bytes take to arrive.
func (p Path) Time(bytes int64) time.Duration { return p.Latency + TimeFor(bytes, p.BytesPerSecond) }

// TimeFor returns how long so many bytes take at a rate, which counts as 1 MB/s at the least.
func TimeFor(bytes, perSecond int64) time.Duration {
	return time.Duration(bytes * 1000 / max(perSecond/1e6, 1))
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
	// Load is set on rank 0.
	Load Workload `cbor:"10,keyasint,omitzero"`
	// Secret is set on rank 0, and lets a runner connect to the generation's others. Only members may see it.
	Secret string `cbor:"30,keyasint,omitempty" json:"-"`
	// Open says that the rank's node runs with --open.
	Open bool `cbor:"31,keyasint,omitempty"`
	// Fallbacks name the operations that the runner leaves to stock MLX, for want of a CPU kernel.
	Fallbacks []string `cbor:"32,keyasint,omitempty"`
}

// Workload is how busy a generation is.
type Workload struct {
	// Running requests are in the batch, and Waiting ones in the queue before it.
	Running int `cbor:"1,keyasint,omitempty"`
	Waiting int `cbor:"2,keyasint,omitempty"`
	// CacheUse is the share of the tightest rank's cache budget that requests hold, in thousandths.
	CacheUse int `cbor:"3,keyasint,omitempty"`
	// Generated counts the generation's tokens.
	Generated uint64 `cbor:"4,keyasint,omitempty"`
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
