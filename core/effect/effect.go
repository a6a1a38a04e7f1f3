// Package effect lists everything that a node can ask of the world.
//
// The host starts effects in order and waits for none. A result comes back as an input.
package effect

import (
	"time"

	"exo/core/cluster"
	"exo/core/inference"
	"exo/core/wire"
)

// An Effect is one of the types of this package.
type Effect interface{ effect() }

type (
	// RunnerID names one runner process. A node never uses one twice.
	RunnerID uint64
	// FetchID names one Fetch. A node never uses one twice.
	FetchID uint64
)

// For the mesh.
type (
	// Send is best effort: a message is dropped if the peer is not connected or its stream is full.
	Send struct {
		To      []cluster.NodeID
		Message wire.Message
	}
	// Dial tries once to connect to a node at "host:port".
	Dial struct {
		Peer cluster.NodeID
		Addr string
	}
	// Disconnect ends every connection with a node that is not a member, those for files included.
	Disconnect struct{ Peer cluster.NodeID }
)

// Store makes a change to the event log durable, whole or not at all: it either replaces the log
// with Snapshot, or appends Entries. The node has at most one in flight. After one that failed,
// the next is a Snapshot.
type Store struct {
	Snapshot *cluster.State
	Entries  []cluster.Entry
}

// For the API.
type (
	// Answer ends a command, a pull, an order or a call about access.
	Answer struct {
		Command cluster.CommandID
		Answer  cluster.Answer
	}
	// SetKeys replaces the API keys that are valid, of which there are none at first. The requests
	// of any other key end.
	SetKeys struct{ Keys []cluster.APIKey }
	// Deliver is the next piece of a request's answer. One with a Finish is the last.
	Deliver struct{ Output inference.Output }
	// Refuse ends a request that the cluster cannot serve, or cannot serve any further.
	Refuse struct {
		Request inference.RequestID
		Err     cluster.StatusError
	}
)

// A Source is the hub, or a peer's mesh at Addr ("ip:port"). The zero value is neither.
type Source struct {
	Hub  bool
	Peer cluster.NodeID
	Addr string
}

// For preparations.
type (
	// Fetch lists a model's files, and readies a folder with room for those that the shares need.
	// It asks From only if the disk has no list. After a failure it may be repeated.
	// A file that may have changed since its hash was last checked is checked first.
	Fetch struct {
		Fetch  FetchID
		Card   cluster.Card
		Shares []cluster.Share
		From   Source
	}
	// Copy brings one listed file into the folder, going on from what is there, and verifies it.
	// It ends by itself if the source stalls.
	Copy struct {
		Fetch FetchID
		Path  string
		From  Source
		// Shares are all that the fetch now serves. If they have grown, the copy fails unless they have room.
		Shares []cluster.Share
		// AsIs takes a peer's settings file even if its user has edited it.
		AsIs bool
	}
	// Preflight tries whether a runner could start on a Fetch's folder, were the weights in it too.
	Preflight struct {
		Fetch FetchID
		Dir   string
	}
	// EndFetch stops whatever a Fetch is doing, and keeps what has arrived.
	EndFetch struct{ Fetch FetchID }
	// Verify checks files against their hashes although they seem unchanged: for a runner those of a
	// share in Dir, unless that was done lately, and for a pull all that the node has of the model.
	Verify struct {
		Model  cluster.ModelID
		Runner RunnerID
		Dir    string
		Share  cluster.Share
		Pull   cluster.CommandID
	}
	// Delete removes a model's files from every writable directory.
	Delete struct{ Model cluster.ModelID }
	// PrepareEngine builds the environment for runners of a stack, unless it exists.
	PrepareEngine struct{ Environment cluster.Environment }
)

// For runners.
type (
	// StartRunner starts a process that connects to the other ranks, loads and warms up by itself.
	StartRunner struct {
		Runner     RunnerID
		Dir        string
		Card       cluster.Card
		Assignment cluster.Assignment
		Rank       int
		// DraftDir holds the draft model, on rank 0 of an instance that has one.
		DraftDir string
		// TowerDir holds the card's Tower, likewise.
		TowerDir string
		// Secret is what the generation's runners know each other by.
		Secret string
		// Open lets a tensor split's collectives travel unencrypted. All ranks get the same.
		Open bool
	}
	// Budget tells rank 0 how many bytes of KV cache each rank may hold from now on.
	Budget struct {
		Runner RunnerID
		Bytes  []int64
	}
	// StopRunner kills the process without asking it anything.
	StopRunner struct{ Runner RunnerID }
	// StartJob gives rank 0 a job.
	StartJob struct {
		Runner RunnerID
		Job    inference.Job
	}
	// PrefillLocally has rank 0 wait no longer for a linked instance, and read the rest of a prompt itself.
	PrefillLocally struct {
		Runner  RunnerID
		Request inference.RequestID
		Attempt uint64
	}
	// StopJob takes a job away from rank 0, which does not answer.
	StopJob struct {
		Runner  RunnerID
		Request inference.RequestID
		Attempt uint64
	}
)

// For the machine. A node has at most one Gauge or Probe in flight, and each ends within a minute.
type (
	// MeasureBandwidth measures how fast the device that runners use reads its memory.
	MeasureBandwidth struct{}
	// Probe measures the way to a peer's mesh at one address, "ip:port".
	Probe struct {
		Peer cluster.NodeID
		Addr string
	}
	// StayAwake keeps the machine from sleeping, until one comes that is not On.
	StayAwake struct{ On bool }
)

// Exit says that the node has finished shutting down.
type Exit struct{}

// An Event tells operators of something that the node saw or decided. It holds no user's text.
type Event struct {
	Kind EventKind
	Text string
	// Cause is set on verdicts and recoveries, and Took on recoveries.
	Cause cluster.Cause
	Took  time.Duration
}

// EventKind is the subject of a Note.
type EventKind string

// The kinds of Note.
const (
	EventPeer            EventKind = "peer"       // A peer was linked or lost.
	EventAccess          EventKind = "access"     // Who may join or call has changed, or a code was tried.
	EventElection        EventKind = "election"   // The node began to lead or to follow.
	EventMembership      EventKind = "membership" // The master admitted or removed a member.
	EventPlacement       EventKind = "placement"  // The master assigned, kept or parked an instance.
	EventUnload          EventKind = "unload"     // The master ended an on-demand instance.
	EventReady           EventKind = "ready"      // A runner of this node can serve.
	EventRunnerFailed    EventKind = "verdict"    // A runner of this node has failed.
	EventRecovery        EventKind = "recovery"   // The master saw a failed instance serve again.
	EventResume          EventKind = "resume"     // A request was sent again.
	EventRemotePrefill   EventKind = "delegated"  // A prompt went to a linked instance.
	EventPrefillFallback EventKind = "taken_back" // That failed.
	EventTransfer        EventKind = "transfer"   // A source of a model's files has failed.
	EventDamage          EventKind = "damage"     // A file of a model on this node is damaged, or is sound again.
	EventUnreadable      EventKind = "unreadable" // A message was dropped.
	EventDisk            EventKind = "disk"       // The event log could not be written.
	EventPaused          EventKind = "overslept"  // The node was woken late.
)

func (Send) effect()             {}
func (Dial) effect()             {}
func (Disconnect) effect()       {}
func (SetKeys) effect()          {}
func (Store) effect()            {}
func (Answer) effect()           {}
func (Deliver) effect()          {}
func (Refuse) effect()           {}
func (Fetch) effect()            {}
func (Copy) effect()             {}
func (Preflight) effect()        {}
func (EndFetch) effect()         {}
func (Verify) effect()           {}
func (Delete) effect()           {}
func (PrepareEngine) effect()    {}
func (StartRunner) effect()      {}
func (Budget) effect()           {}
func (StopRunner) effect()       {}
func (StartJob) effect()         {}
func (PrefillLocally) effect()   {}
func (StopJob) effect()          {}
func (MeasureBandwidth) effect() {}
func (Probe) effect()            {}
func (StayAwake) effect()        {}
func (Exit) effect()             {}
func (Event) effect()            {}
