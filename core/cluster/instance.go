package cluster

import (
	"time"
)

// A Record is something that a user asked for, or the tombstone that its deletion left.
type Record struct {
	ID      InstanceID `cbor:"1,keyasint"`
	Version Version    `cbor:"2,keyasint"`
	// DeletedBy is set on a tombstone, so that a retried deletion still reports success.
	DeletedBy CommandID     `cbor:"3,keyasint,omitempty"`
	Spec      *InstanceSpec `cbor:"4,keyasint,omitempty"`
}

// Key returns the id that records are sorted by.
func (r Record) Key() InstanceID { return r.ID }

// An InstanceSpec asks for a model to be served. It is never edited.
type InstanceSpec struct {
	Card Card `cbor:"1,keyasint"`
	// MinNodes binds the first placement. Recovery may use fewer nodes.
	MinNodes int `cbor:"2,keyasint,omitempty"`
	// HomeNodes were the members when the spec was made. It is served only where one of them is
	// a member, so a laptop that visits another cluster leaves nothing loaded there.
	// A spec made on demand has none.
	HomeNodes []NodeID `cbor:"3,keyasint,omitempty"`
	Options
	// Runners are the names that the caller gave the ranks, if it gave any.
	Runners []string `cbor:"7,keyasint,omitempty"`
}

// Options say how a model is to be served. Their fields are encoded among those of their holder.
type Options struct {
	// Tensor splits every layer among the ranks. Otherwise they form a pipeline.
	Tensor bool `cbor:"4,keyasint,omitempty"`
	// RDMA joins the ranks by JACCL, over Thunderbolt. Otherwise they form a ring over TCP.
	RDMA bool `cbor:"5,keyasint,omitempty"`
	// Draft is a small model that rank 0 guesses tokens with.
	Draft *Card `cbor:"6,keyasint,omitempty"`
	// Numbers 7 and 8 are taken in the holders.

	// Either leaves the choice between a pipeline and a tensor split to placement.
	Either bool `cbor:"9,keyasint,omitempty"`
	// Context is how many tokens each shard keeps room for, if not the usual number.
	Context int `cbor:"10,keyasint,omitempty"`
	// Limited makes Context the most that a request may have, too. Specs in a log of format 1 lack it.
	Limited bool `cbor:"40,keyasint,omitempty"`
}

// ContextLimit returns the most tokens that a request may have, or zero if the card does not say.
func (w InstanceSpec) ContextLimit() int {
	if w.Limited {
		return w.Context
	}
	return w.Card.ContextLength
}

// A Member is one run of one node in a session.
type Member struct {
	Node NodeID `cbor:"1,keyasint"`
	Boot BootID `cbor:"2,keyasint"`
}

// Key returns the id that members are sorted by.
func (m Member) Key() NodeID { return m.Node }

// An Instance is how a session serves a spec, or why it does not.
type Instance struct {
	ID         InstanceID  `cbor:"1,keyasint"`
	Assignment *Assignment `cbor:"2,keyasint,omitempty"`
	// Reason says why there is no assignment, and Message says it for people.
	Reason  WaitReason `cbor:"8,keyasint,omitempty"`
	Message string     `cbor:"3,keyasint,omitempty"`
	// Parked instances have failed too often to be tried again, until a node joins.
	Parked bool `cbor:"4,keyasint,omitempty"`
	// Failures counts the generations in a row that failed without serving.
	Failures int `cbor:"5,keyasint,omitempty"`
	// LastFailure is what ended the previous generation.
	LastFailure *Failure `cbor:"6,keyasint,omitempty"`
	// OnDemand is set if a request brought the instance about, and not a user's spec.
	OnDemand *OnDemand `cbor:"7,keyasint,omitempty"`
}

// A WaitReason is why an instance has no assignment.
type WaitReason string

// The reasons for waiting.
const (
	AwaitingNodes WaitReason = "awaiting_nodes" // Former members may be about to rejoin.
	OtherCluster  WaitReason = "other_cluster"  // None of its spec's home nodes is here.
	BackingOff    WaitReason = "backing_off"    // It has failed, and will be tried again.
	CrashLoop     WaitReason = "crash_loop"     // It has failed too often, and is parked.
	MemoryInUse   WaitReason = "memory_in_use"  // It fits once other requests have ended.
	Displaced     WaitReason = "displaced"      // Its memory went to other instances while its node was away.
	NoCapacity    WaitReason = "no_capacity"    // It fits nowhere.
)

// OnDemand stands in for a record. It belongs to the session, so its end leaves no tombstone.
type OnDemand struct {
	Spec InstanceSpec `cbor:"1,keyasint"`
	// KeepAlive is how long the instance stays once it is idle. If it is negative, the instance
	// stays until its memory is needed.
	KeepAlive time.Duration `cbor:"2,keyasint,omitempty"`
	// UnloadRequested says that a user has asked for it to be unloaded, which no request undoes.
	UnloadRequested bool `cbor:"3,keyasint,omitempty"`
}

// TimeLeft returns how long an instance that has been idle for so long still stays, and whether
// time ends it at all.
func (o OnDemand) TimeLeft(idle time.Duration) (left time.Duration, expires bool) {
	if o.UnloadRequested || o.KeepAlive < 0 {
		return 0, o.UnloadRequested
	}
	return max(o.KeepAlive-idle, 0), true
}

// Key returns the id that instances are sorted by.
func (i Instance) Key() InstanceID { return i.ID }
