package wire

import (
	"cmp"
	"iter"
	"slices"
	"strings"
	"time"
)

// State is what a session's log folds to. Every list is sorted by id.
type State struct {
	Session SessionID `cbor:"1,keyasint"`
	// Index counts the session's entries that the state includes.
	Index uint64 `cbor:"2,keyasint"`
	// Records outlive sessions, and merge when sessions meet.
	Records []Record `cbor:"3,keyasint,omitempty"`
	Members []Member `cbor:"4,keyasint,omitempty"`
	// Expected nodes are thought to be about to join. They may hold records that the session
	// lacks, so the master answers no command until each has joined or been given up on.
	Expected  []NodeID   `cbor:"5,keyasint,omitempty"`
	Instances []Instance `cbor:"6,keyasint,omitempty"`
	// CustomCards and InstanceLinks last and merge as Records do.
	CustomCards   []CustomCard   `cbor:"7,keyasint,omitempty"`
	InstanceLinks []InstanceLink `cbor:"8,keyasint,omitempty"`
	// Access is stored with the rest, but no entry changes it.
	Access Access `cbor:"9,keyasint,omitzero"`
}

// Record returns the record with the given id, tombstones included.
func (s State) Record(id InstanceID) (Record, bool) { return find(s.Records, id, Record.Key) }

// Member returns the member with the given id.
func (s State) Member(id NodeID) (Member, bool) { return find(s.Members, id, Member.Key) }

// Instance returns the instance with the given id.
func (s State) Instance(id InstanceID) (Instance, bool) { return find(s.Instances, id, Instance.Key) }

// Wish returns the wish with the given id, be it a user's or one made on demand. It is nil if there
// is none, or it was deleted.
func (s State) Wish(id InstanceID) *Wish {
	if instance, _ := s.Instance(id); instance.OnDemand != nil {
		return &instance.OnDemand.Wish
	}
	record, _ := s.Record(id)
	return record.Wish
}

// Wishes yields the wishes of users and then those made on demand, each with its instance. Of an
// instance that the master has said nothing about, only the ID is set.
func (s State) Wishes() iter.Seq2[Instance, *Wish] {
	return func(yield func(Instance, *Wish) bool) {
		for _, record := range s.Records {
			if record.Wish == nil {
				continue
			}
			instance, _ := s.Instance(record.ID)
			if instance.ID = record.ID; !yield(instance, record.Wish) {
				return
			}
		}
		for _, instance := range s.Instances {
			if instance.OnDemand != nil && !yield(instance, &instance.OnDemand.Wish) {
				return
			}
		}
	}
}

// Deleted reports whether a user has deleted the instance.
func (s State) Deleted(id InstanceID) bool {
	record, ok := s.Record(id)
	return ok && record.Wish == nil
}

// Witnessed reports whether a wish is this cluster's to serve.
func (s State) Witnessed(wish *Wish) bool {
	return len(wish.Witnesses) == 0 || slices.ContainsFunc(wish.Witnesses, func(node NodeID) bool {
		_, member := s.Member(node)
		return member || slices.Contains(s.Expected, node)
	})
}

// A Log is a state and the entries that followed it.
type Log struct {
	Snapshot State
	Entries  []Entry
}

func find[T any, K cmp.Ordered](sorted []T, id K, key func(T) K) (found T, ok bool) {
	i, ok := slices.BinarySearchFunc(sorted, id, func(t T, id K) int { return cmp.Compare(key(t), id) })
	if ok {
		found = sorted[i]
	}
	return found, ok
}

// A Record is something that a user asked for, or the tombstone that its deletion left.
type Record struct {
	ID      InstanceID `cbor:"1,keyasint"`
	Version Version    `cbor:"2,keyasint"`
	// DeletedBy is set on a tombstone, so that a retried deletion still reports success.
	DeletedBy CommandID `cbor:"3,keyasint,omitempty"`
	Wish      *Wish     `cbor:"4,keyasint,omitempty"`
}

// Key returns the id that records are sorted by.
func (r Record) Key() InstanceID { return r.ID }

// A Wish asks for a model to be served. It is never edited.
type Wish struct {
	Card Card `cbor:"1,keyasint"`
	// MinNodes binds the first placement. Recovery may use fewer nodes.
	MinNodes int `cbor:"2,keyasint,omitempty"`
	// Witnesses were the members when the wish was made. It is served only where one of them is
	// a member, so a laptop that visits another cluster leaves nothing loaded there.
	// A wish made on demand has none.
	Witnesses []NodeID `cbor:"3,keyasint,omitempty"`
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
	// Limited makes Context the most that a request may have, too. Wishes in a log of format 1 lack it.
	Limited bool `cbor:"40,keyasint,omitempty"`
}

// ContextLimit returns the most tokens that a request may have, or zero if the card does not say.
func (w Wish) ContextLimit() int {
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

// An Instance is how a session serves a wish, or why it does not.
type Instance struct {
	ID         InstanceID  `cbor:"1,keyasint"`
	Assignment *Assignment `cbor:"2,keyasint,omitempty"`
	// Waiting says why there is no assignment.
	Waiting string `cbor:"3,keyasint,omitempty"`
	// Parked instances have failed too often to be tried again, until a node joins.
	Parked bool `cbor:"4,keyasint,omitempty"`
	// Failures counts the generations in a row that failed without serving.
	Failures int `cbor:"5,keyasint,omitempty"`
	// LastFailure is what ended the previous generation.
	LastFailure *Failure `cbor:"6,keyasint,omitempty"`
	// OnDemand is set if a request brought the instance about, and not a user's wish.
	OnDemand *OnDemand `cbor:"7,keyasint,omitempty"`
}

// NoRoom begins the one reason for waiting whose figures change by the second. It is written once,
// or a cluster that cannot place a model would never stop writing to its disks.
const NoRoom = "it fits nowhere: "

// ShortOfRoom reports whether the instance waits for memory.
func (i Instance) ShortOfRoom() bool { return strings.HasPrefix(i.Waiting, NoRoom) }

// OnDemand stands in for a record. It belongs to the session, so its end leaves no tombstone.
type OnDemand struct {
	Wish Wish `cbor:"1,keyasint"`
	// KeepAlive is how long the instance stays once it is idle. If it is negative, the instance
	// stays until its memory is needed.
	KeepAlive time.Duration `cbor:"2,keyasint,omitempty"`
	// Dismissed says that a user has asked for it to be unloaded, which no request undoes.
	Dismissed bool `cbor:"3,keyasint,omitempty"`
}

// TimeLeft returns how long an instance that has been idle for so long still stays, and whether
// time ends it at all.
func (o OnDemand) TimeLeft(idle time.Duration) (left time.Duration, expires bool) {
	if o.Dismissed || o.KeepAlive < 0 {
		return 0, o.Dismissed
	}
	return max(o.KeepAlive-idle, 0), true
}

// Key returns the id that instances are sorted by.
func (i Instance) Key() InstanceID { return i.ID }

// A Failure is a verdict on a generation.
type Failure struct {
	Cause Cause `cbor:"1,keyasint"`
	// Node is where the fault showed.
	Node   NodeID `cbor:"2,keyasint,omitempty"`
	Detail string `cbor:"3,keyasint,omitempty"`
	// Evidence is the runner's last lines of standard error.
	Evidence    []string     `cbor:"4,keyasint,omitempty"`
	Diagnostics []Diagnostic `cbor:"5,keyasint,omitempty"`
}

func (f Failure) String() string {
	return "on node " + f.Node.Short() + ", " + f.Detail
}

// Cause is the kind of a failure. Its values are metric labels.
type Cause string

// The causes of a failure.
const (
	CauseSetup     Cause = "setup"      // The model's files or the runner's environment could not be had.
	CauseExit      Cause = "exit"       // The process ended unasked, or raised.
	CauseRingAbort Cause = "ring_abort" // The connection between ranks broke.
	CauseFrozen    Cause = "frozen"     // The process is alive but does not run.
	CauseStalled   Cause = "stalled"    // The ranks run but produce nothing.
	CauseStartup   Cause = "startup"    // Connecting, loading or warming up stopped advancing.
	CauseNodeLost  Cause = "node_lost"  // A rank's node fell silent, restarted or left.
)

// A Diagnostic is a line of a runner's standard error that means something known.
type Diagnostic struct {
	Kind DiagnosticKind `cbor:"1,keyasint"`
	Line string         `cbor:"2,keyasint"`
	// Errno is as the runner's operating system numbers it; zero if the line has none.
	Errno int `cbor:"3,keyasint,omitempty"`
}

// DiagnosticKind says what a Diagnostic means.
type DiagnosticKind string

// The kinds of Diagnostic.
const (
	RingSocketError DiagnosticKind = "ring_socket"
	RingAborted     DiagnosticKind = "ring_aborted"
	MetalTimeout    DiagnosticKind = "metal_timeout"
)

// An Entry is one change to a State. Exactly one field after Index is set; an entry from a later
// release may have none that this one knows, and then changes only the index.
type Entry struct {
	Index    uint64    `cbor:"1,keyasint"`
	Record   *Record   `cbor:"2,keyasint,omitempty"`
	Joined   *Member   `cbor:"3,keyasint,omitempty"`
	Expected NodeID    `cbor:"4,keyasint,omitempty"`
	Left     NodeID    `cbor:"5,keyasint,omitempty"`
	Instance *Instance `cbor:"6,keyasint,omitempty"`
	// Unloaded ends an on-demand instance.
	Unloaded     InstanceID    `cbor:"7,keyasint,omitempty"`
	CustomCard   *CustomCard   `cbor:"8,keyasint,omitempty"`
	InstanceLink *InstanceLink `cbor:"9,keyasint,omitempty"`
}
