package wire

// A Message goes from one node to another. The core copes with any of them being lost, repeated
// or reordered; it is merely quicker when each lane keeps its order.
type Message interface{ kind() kind }

// A Lane is a stream of its own between two nodes, so that no kind of traffic delays another.
type Lane uint8

// The lanes.
const (
	HeartbeatLane Lane = iota
	ControlLane
	PayloadLane

	Lanes = 3
)

// LaneOf returns the lane that m travels on.
func LaneOf(m Message) Lane {
	switch m.(type) {
	case *Heartbeat:
		return HeartbeatLane
	case *Dispatch, *Claims, *Outputs, *Dropped:
		return PayloadLane
	default:
		return ControlLane
	}
}

// A Heartbeat goes to every peer each second, and at once when the sender's standing changes.
// Its size does not grow with the cluster.
type Heartbeat struct {
	Seq uint64 `cbor:"1,keyasint"`
	// Hears is the receiver's boot if the sender has heard it lately. It proves a two-way link.
	Hears    BootID   `cbor:"2,keyasint,omitempty"`
	Standing Standing `cbor:"3,keyasint"`
	// Applied and Stored say how much of the session's log the sender has in memory and on disk.
	Applied uint64 `cbor:"4,keyasint,omitempty"`
	Stored  uint64 `cbor:"5,keyasint,omitempty"`
	Memory  Memory `cbor:"6,keyasint"`
	// Read is the version of the receiver's Reading that the sender holds.
	Read uint64 `cbor:"7,keyasint,omitempty"`
	// Leaving asks for the sender's shards to be moved while it still serves them.
	Leaving bool   `cbor:"8,keyasint,omitempty"`
	Usage   *Usage `cbor:"9,keyasint,omitempty"`
	// Access is the digest of the sender's [Access], and AccessStored says that its disk has that.
	Access       uint64 `cbor:"10,keyasint,omitempty"`
	AccessStored bool   `cbor:"11,keyasint,omitempty"`
	// DiskError says why the sender cannot write its event log, if it cannot.
	DiskError string `cbor:"40,keyasint,omitempty"`
}

// Standing is a node's part in the election.
type Standing struct {
	// Session is the one that the node leads, follows or has asked to join; zero while it seeks.
	Session SessionID `cbor:"1,keyasint"`
	Forced  bool      `cbor:"2,keyasint,omitempty"`
	// Members is the size of the session, from its master only.
	Members int `cbor:"3,keyasint,omitempty"`
}

// Goodbye spares peers the wait for silence.
type Goodbye struct{}

// Join asks a master for membership and a Snapshot. A member that has fallen behind asks again.
type Join struct {
	// Heartbeat and Reading come along so that the master never judges the node by older ones.
	Heartbeat Heartbeat `cbor:"1,keyasint"`
	Reading   Reading   `cbor:"2,keyasint"`
	Records   []Record  `cbor:"3,keyasint,omitempty"`
	// OnDemand are the instances that the node knows of and that no record describes.
	OnDemand      []Instance     `cbor:"4,keyasint,omitempty"`
	CustomCards   []CustomCard   `cbor:"5,keyasint,omitempty"`
	InstanceLinks []InstanceLink `cbor:"6,keyasint,omitempty"`
}

// Snapshot answers a Join.
type Snapshot struct {
	State State `cbor:"1,keyasint"`
	// KeepsLinks is unset by a master whose release knows no instance links, and so drops them.
	KeepsLinks bool `cbor:"2,keyasint,omitempty"`
}

// Append carries consecutive entries from a master to its members.
type Append struct {
	Session SessionID `cbor:"1,keyasint"`
	Entries []Entry   `cbor:"2,keyasint"`
}

// Submit carries a command to the master, again and again until it is answered.
type Submit struct {
	Session SessionID `cbor:"1,keyasint"`
	// Seq numbers the sender's commands. It no longer waits for any below Floor.
	Seq     uint64  `cbor:"2,keyasint"`
	Floor   uint64  `cbor:"3,keyasint"`
	Command Command `cbor:"4,keyasint"`
}

// Reply carries the answer to a Submit.
type Reply struct {
	Command CommandID `cbor:"1,keyasint"`
	Answer  Answer    `cbor:"2,keyasint"`
}

// A Command is a management call. Exactly one field after ID is set.
type Command struct {
	ID     CommandID  `cbor:"1,keyasint"`
	Place  *Place     `cbor:"2,keyasint,omitempty"`
	Delete InstanceID `cbor:"3,keyasint,omitempty"`
	// Get reads a wish in order with all writes.
	Get InstanceID `cbor:"4,keyasint,omitempty"`
	// Unload ends a model's on-demand instances as soon as they are idle. There need not be any.
	Unload     ModelID  `cbor:"5,keyasint,omitempty"`
	AddCard    *AddCard `cbor:"6,keyasint,omitempty"`
	RemoveCard ModelID  `cbor:"7,keyasint,omitempty"`
	// Link makes or replaces a link, or removes it if both sides are empty. The master gives it its version.
	Link *InstanceLink `cbor:"8,keyasint,omitempty"`
}

// Place makes a wish, if it can be placed now.
type Place struct {
	Card     Card `cbor:"1,keyasint"`
	MinNodes int  `cbor:"2,keyasint,omitempty"`
	// Reuse accepts an existing wish for the model in place of a new one. If that lacks the
	// draft or the context that is asked for, the new one takes its place. One made on demand becomes the user's.
	Reuse bool `cbor:"3,keyasint,omitempty"`
	Options
	// Instance, if set, is the wish's id. If a wish has it already, nothing is done.
	Instance InstanceID `cbor:"7,keyasint,omitempty"`
	// Layout, if set, is the first placement, in rank order.
	Layout []Pin `cbor:"8,keyasint,omitempty"`
}

// A Pin is a shard that a caller has chosen: layers [StartLayer, EndLayer) on a node.
type Pin struct {
	Node       NodeID `cbor:"1,keyasint"`
	StartLayer int    `cbor:"2,keyasint"`
	EndLayer   int    `cbor:"3,keyasint"`
	// Runner is the caller's name for the rank.
	Runner string `cbor:"4,keyasint,omitempty"`
}

// An Answer is the outcome of a Command: a refusal, or the instance that it concerned.
type Answer struct {
	Refusal  *Refusal `cbor:"1,keyasint,omitempty"`
	Instance Instance `cbor:"2,keyasint"`
	Card     Card     `cbor:"3,keyasint"`
	// Runners are the wish's.
	Runners []string `cbor:"4,keyasint,omitempty"`
	// Code is an invitation's. It never leaves the node.
	Code string `cbor:"-"`
}

// A Refusal is the cluster's reason for not doing what a command or request asked.
type Refusal struct {
	Code   RefusalCode `cbor:"1,keyasint"`
	Reason string      `cbor:"2,keyasint"`
}

func (r *Refusal) Error() string { return r.Reason }

// RefusalCode is the kind of a Refusal.
type RefusalCode string

// The kinds of Refusal.
const (
	NotFound    RefusalCode = "not_found"
	NoFit       RefusalCode = "no_fit"
	Invalid     RefusalCode = "invalid"
	Busy        RefusalCode = "busy"
	Unavailable RefusalCode = "unavailable"
	Forbidden   RefusalCode = "forbidden"
	Conflict    RefusalCode = "conflict"
	// TimedOut commands may still take effect.
	TimedOut RefusalCode = "timed_out"
	// NotStored commands were carried out, but no member can write the outcome to its disk.
	NotStored RefusalCode = "not_stored"
)

// Dispatch carries a job from a request's owner to the node of rank 0.
type Dispatch struct {
	Generation Generation `cbor:"1,keyasint"`
	Job        Job        `cbor:"2,keyasint"`
	// Alone keeps every other job off the runner, because this one may be what kills it.
	Alone bool `cbor:"3,keyasint,omitempty"`
}

// Claims lists every job that the sender still wants from the receiver. It acknowledges output,
// renews the jobs' leases, and cancels any job up to Latest that it leaves out.
type Claims struct {
	// Latest is the highest attempt that the sender has issued.
	Latest uint64  `cbor:"1,keyasint"`
	Claims []Claim `cbor:"2,keyasint,omitempty"`
}

// A Claim is one job, and the position that its owner needs next.
type Claim struct {
	Attempt uint64 `cbor:"1,keyasint"`
	Next    int    `cbor:"2,keyasint,omitempty"`
}

// Outputs carries one step's output for all of one owner's jobs.
type Outputs struct {
	Outputs []Output `cbor:"1,keyasint"`
}

// Dropped tells an owner that a job will produce nothing more.
type Dropped struct {
	Attempt uint64 `cbor:"1,keyasint"`
	// Failure is set if the runner failed while it held the job.
	Failure *Failure `cbor:"2,keyasint,omitempty"`
}
