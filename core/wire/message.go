package wire

import (
	"errors"

	"exo/core/cluster"
	"exo/core/codec"
	"exo/core/inference"
)

// A Message goes from one node to another, and is immutable once sent. The core tolerates the loss,
// duplication and reordering of any message; it is only faster when each stream keeps its order.
type Message interface{ kind() kind }

// A PriorityStream is one of the streams between two nodes. Each class of traffic has its own, so
// that a large prompt cannot delay a heartbeat.
type PriorityStream uint8

// The streams, most urgent first.
const (
	HeartbeatStream PriorityStream = iota
	ControlStream
	PayloadStream

	PriorityStreams = 3
)

// StreamOf returns the stream that m travels on.
func StreamOf(m Message) PriorityStream {
	switch m.(type) {
	case *Heartbeat:
		return HeartbeatStream
	case *Dispatch, *Leases, *Outputs, *Dropped, *Response:
		return PayloadStream
	default:
		return ControlStream
	}
}

// A Heartbeat goes to every peer each second, and at once when the sender's election state changes.
// Its size does not grow with the cluster.
type Heartbeat struct {
	Seq uint64 `cbor:"1,keyasint"`
	// Hears is the receiver's boot id if the sender has heard from it lately. It proves a two-way link.
	Hears    cluster.BootID `cbor:"2,keyasint,omitempty"`
	Election ElectionState  `cbor:"3,keyasint"`
	// Applied and Stored are the last log indexes that the sender has in memory and on disk.
	Applied uint64         `cbor:"4,keyasint,omitempty"`
	Stored  uint64         `cbor:"5,keyasint,omitempty"`
	Memory  cluster.Memory `cbor:"6,keyasint"`
	// StatusVersion acknowledges the receiver's status.
	StatusVersion uint64 `cbor:"7,keyasint,omitempty"`
	// Leaving says that the sender is draining: it still serves its shards, but they should be moved.
	Leaving bool           `cbor:"8,keyasint,omitempty"`
	Usage   *cluster.Usage `cbor:"9,keyasint,omitempty"`
	// Access is the digest of the sender's access records, and AccessStored says that they are on its disk.
	Access       uint64 `cbor:"10,keyasint,omitempty"`
	AccessStored bool   `cbor:"11,keyasint,omitempty"`
	// DiskError is set while the sender cannot write its event log.
	DiskError string `cbor:"40,keyasint,omitempty"`
}

// ElectionState is a node's part in the leader election.
type ElectionState struct {
	// Session is the one that the node leads, follows or has asked to join. It is zero during an election.
	Session cluster.SessionID `cbor:"1,keyasint"`
	Forced  bool              `cbor:"2,keyasint,omitempty"`
	// Members is the size of the session. Only its master sets it.
	Members int `cbor:"3,keyasint,omitempty"`
}

// Status publishes the sender's status.
type Status struct{ cluster.NodeStatus }

// Access publishes the sender's access records, for the receiver to merge.
type Access struct{ cluster.Access }

// NodeCommand is for the receiver itself, and is retried until a [Reply] comes.
type NodeCommand struct{ cluster.NodeCommand }

// Query is for the receiver itself, and is retried until a [QueryReply] comes.
type Query struct{ cluster.Query }

// QueryReply answers a [Query].
type QueryReply struct {
	Query  cluster.CommandID   `cbor:"1,keyasint"`
	Result cluster.QueryResult `cbor:"2,keyasint"`
}

// Goodbye announces a clean stop, so that peers need not wait for missed heartbeats.
type Goodbye struct{}

// Join asks a master for membership and a [Snapshot]. A member that has fallen behind asks again.
type Join struct {
	// Heartbeat and Status are included so that the master never decides on stale ones.
	Heartbeat Heartbeat          `cbor:"1,keyasint"`
	Status    cluster.NodeStatus `cbor:"2,keyasint"`
	Records   []cluster.Record   `cbor:"3,keyasint,omitempty"`
	// OnDemand are the on-demand instances that the node knows of. They have no record.
	OnDemand      []cluster.Instance     `cbor:"4,keyasint,omitempty"`
	CustomCards   []cluster.CustomCard   `cbor:"5,keyasint,omitempty"`
	InstanceLinks []cluster.InstanceLink `cbor:"6,keyasint,omitempty"`
	Aliases       []cluster.Alias        `cbor:"100,keyasint,omitempty"`
}

// Validate implements [codec.Validator].
func (j Join) Validate() error {
	return errors.Join(j.Status.Validate(), codec.ValidateEach(j.Records), codec.ValidateEach(j.OnDemand), codec.ValidateEach(j.CustomCards), codec.ValidateEach(j.Aliases))
}

// Snapshot answers a [Join]. Field 2 is retired.
type Snapshot struct {
	State cluster.State `cbor:"1,keyasint"`
}

// Validate implements [codec.Validator].
func (s Snapshot) Validate() error { return s.State.Validate() }

// Append carries consecutive log entries from a master to its members.
type Append struct {
	Session cluster.SessionID `cbor:"1,keyasint"`
	Entries []cluster.Entry   `cbor:"2,keyasint"`
}

// Validate implements [codec.Validator].
func (a Append) Validate() error { return codec.ValidateEach(a.Entries) }

// Submit carries a command to the master, and is retried until a [Reply] comes.
type Submit struct {
	Session cluster.SessionID `cbor:"1,keyasint"`
	// Seq numbers the sender's commands. Floor is the lowest that it still waits for.
	Seq     uint64          `cbor:"2,keyasint"`
	Floor   uint64          `cbor:"3,keyasint"`
	Command cluster.Command `cbor:"4,keyasint"`
}

// Reply answers a [Submit] or a [NodeCommand].
type Reply struct {
	Command cluster.CommandID `cbor:"1,keyasint"`
	Answer  cluster.Answer    `cbor:"2,keyasint"`
}

// Validate implements [codec.Validator].
func (r Reply) Validate() error { return r.Answer.Instance.Validate() }

// Dispatch carries a job from a request's owner to the node of rank 0.
type Dispatch struct {
	Generation cluster.Generation `cbor:"1,keyasint"`
	Job        inference.Job      `cbor:"2,keyasint"`
	// Alone runs the job in a batch of its own, because it is suspected of crashing the runner.
	Alone bool `cbor:"3,keyasint,omitempty"`
	// SamePromptAs is an earlier attempt whose prompt the job shares. The job's own then has only its seed.
	SamePromptAs uint64 `cbor:"60,keyasint,omitempty"`
}

// Leases lists every job that the sender still wants from the receiver. It acknowledges their
// output, renews them, and cancels any job up to Latest that it leaves out.
type Leases struct {
	// Latest is the highest attempt that the sender has issued.
	Latest uint64  `cbor:"1,keyasint"`
	Leases []Lease `cbor:"2,keyasint,omitempty"`
}

// A Lease names one job, and the position of the next token that its owner needs.
type Lease struct {
	Attempt uint64 `cbor:"1,keyasint"`
	Next    int    `cbor:"2,keyasint,omitempty"`
}

// Outputs carries one step's output for all of one owner's jobs.
type Outputs struct {
	Outputs []inference.Output `cbor:"1,keyasint"`
}

// Dropped tells an owner that a job will produce nothing more.
type Dropped struct {
	Attempt uint64 `cbor:"1,keyasint"`
	// Failure is set if the runner failed while it held the job.
	Failure *cluster.Failure `cbor:"2,keyasint,omitempty"`
}
