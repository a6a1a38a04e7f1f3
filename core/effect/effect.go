// Package effect lists everything that a node can ask of the world.
//
// The host starts effects in order and waits for none. A result comes back as an input.
package effect

import (
	"time"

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
	// Send may be dropped, if the peer is not connected or its lane is full.
	Send struct {
		To   wire.NodeID
		Lane wire.Lane
		Data []byte
	}
	// Dial tries once to connect to a node at "host:port".
	Dial struct {
		Peer wire.NodeID
		Addr string
	}
	// Disconnect ends every connection with a node that is not a member, those for files included.
	Disconnect struct{ Peer wire.NodeID }
)

// Store makes a change to the event log durable, whole or not at all: it either replaces the log
// with Snapshot, or appends Entries. The node has at most one in flight. After one that failed,
// the next is a Snapshot.
type Store struct {
	Snapshot *wire.State
	Entries  []wire.Entry
}

// For the API.
type (
	// Answer ends a command, a pull, an order or a call about access.
	Answer struct {
		Command wire.CommandID
		Answer  wire.Answer
	}
	// SetKeys replaces the API keys that are valid, of which there are none at first. The requests
	// of any other key end.
	SetKeys struct{ Keys []wire.APIKey }
	// Deliver is the next piece of a request's answer. One with a Finish is the last.
	Deliver struct{ Output wire.Output }
	// Refuse ends a request that the cluster cannot serve, or cannot serve any further.
	Refuse struct {
		Request wire.RequestID
		Refusal wire.Refusal
	}
)

// A Source is the hub, or a peer's mesh at Addr ("ip:port"). The zero value is neither.
type Source struct {
	Hub  bool
	Peer wire.NodeID
	Addr string
}

// For preparations.
type (
	// Fetch lists a model's files, and readies a folder with room for those that the shares need.
	// It asks From only if the disk has no list. After a failure it may be repeated.
	// A file that may have changed since its hash was last checked is checked first.
	Fetch struct {
		Fetch  FetchID
		Card   wire.Card
		Shares []wire.Share
		From   Source
	}
	// Copy brings one listed file into the folder, going on from what is there, and verifies it.
	// It ends by itself if the source stalls.
	Copy struct {
		Fetch FetchID
		Path  string
		From  Source
		// Shares are all that the fetch now serves. If they have grown, the copy fails unless they have room.
		Shares []wire.Share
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
		Model  wire.ModelID
		Runner RunnerID
		Dir    string
		Share  wire.Share
		Pull   wire.CommandID
	}
	// Delete removes a model's files from every writable directory.
	Delete struct{ Model wire.ModelID }
	// PrepareEngine builds the environment for runners of a stack, unless it exists.
	PrepareEngine struct{ Stack wire.Stack }
)

// For runners.
type (
	// StartRunner starts a process that connects to the other ranks, loads and warms up by itself.
	StartRunner struct {
		Runner     RunnerID
		Dir        string
		Card       wire.Card
		Assignment wire.Assignment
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
		Job    wire.Job
	}
	// TakeBack has rank 0 wait no longer for a linked instance, and read the rest of a prompt itself.
	TakeBack struct {
		Runner  RunnerID
		Request wire.RequestID
		Attempt uint64
	}
	// StopJob takes a job away from rank 0, which does not answer.
	StopJob struct {
		Runner  RunnerID
		Request wire.RequestID
		Attempt uint64
	}
)

// For the machine. A node has at most one Gauge or Probe in flight, and each ends within a minute.
type (
	// Gauge measures how fast the device that runners use reads its memory.
	Gauge struct{}
	// Probe measures the way to a peer's mesh at one address, "ip:port".
	Probe struct {
		Peer wire.NodeID
		Addr string
	}
	// StayAwake keeps the machine from sleeping, until one comes that is not On.
	StayAwake struct{ On bool }
)

// Exit says that the node has finished shutting down.
type Exit struct{}

// A Note tells operators of something that the node saw or decided. It holds no user's text.
type Note struct {
	Kind NoteKind
	Text string
	// Cause is set on verdicts and recoveries, and Took on recoveries.
	Cause wire.Cause
	Took  time.Duration
}

// NoteKind is the subject of a Note.
type NoteKind string

// The kinds of Note.
const (
	NotePeer       NoteKind = "peer"       // A peer was linked or lost.
	NoteAccess     NoteKind = "access"     // Who may join or call has changed, or a code was tried.
	NoteElection   NoteKind = "election"   // The node began to lead or to follow.
	NoteMembership NoteKind = "membership" // The master admitted or removed a member.
	NotePlacement  NoteKind = "placement"  // The master assigned, kept or parked an instance.
	NoteUnload     NoteKind = "unload"     // The master ended an on-demand instance.
	NoteReady      NoteKind = "ready"      // A runner of this node can serve.
	NoteVerdict    NoteKind = "verdict"    // A runner of this node has failed.
	NoteRecovery   NoteKind = "recovery"   // The master saw a failed instance serve again.
	NoteResume     NoteKind = "resume"     // A request was sent again.
	NoteDelegated  NoteKind = "delegated"  // A prompt went to a linked instance.
	NoteTakenBack  NoteKind = "taken_back" // That failed.
	NoteTransfer   NoteKind = "transfer"   // A source of a model's files has failed.
	NoteDamage     NoteKind = "damage"     // A file of a model on this node is damaged, or is sound again.
	NoteUnreadable NoteKind = "unreadable" // A message was dropped.
	NoteDisk       NoteKind = "disk"       // The event log could not be written.
	NoteOverslept  NoteKind = "overslept"  // The node was woken late.
)

func (Send) effect()          {}
func (Dial) effect()          {}
func (Disconnect) effect()    {}
func (SetKeys) effect()       {}
func (Store) effect()         {}
func (Answer) effect()        {}
func (Deliver) effect()       {}
func (Refuse) effect()        {}
func (Fetch) effect()         {}
func (Copy) effect()          {}
func (Preflight) effect()     {}
func (EndFetch) effect()      {}
func (Verify) effect()        {}
func (Delete) effect()        {}
func (PrepareEngine) effect() {}
func (StartRunner) effect()   {}
func (Budget) effect()        {}
func (StopRunner) effect()    {}
func (StartJob) effect()      {}
func (TakeBack) effect()      {}
func (StopJob) effect()       {}
func (Gauge) effect()         {}
func (Probe) effect()         {}
func (StayAwake) effect()     {}
func (Exit) effect()          {}
func (Note) effect()          {}
