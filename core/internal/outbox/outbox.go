// Package outbox collects the effects, deadlines and status changes of a node's components during one step.
package outbox

import (
	"fmt"

	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/mono"
	"exo/core/wire"
)

// Urgency says how soon peers should hear that the node's status has changed.
type Urgency int

// The urgencies, lowest first.
const (
	Unchanged Urgency = iota
	WithNextBeat
	AtOnce
)

// An Outbox is shared by all components of one node.
type Outbox struct {
	// Admits says which other nodes may be sent anything.
	Admits func(cluster.NodeID) bool

	self    cluster.NodeID
	effects []effect.Effect
	local   []wire.Message
	wake    mono.Time
	urgency Urgency
}

// New returns an empty outbox whose node has yet to send its first status.
func New(self cluster.NodeID) *Outbox { return &Outbox{self: self, wake: mono.Never, urgency: AtOnce} }

// Emit adds an effect.
func (o *Outbox) Emit(e effect.Effect) {
	if o.effects == nil {
		o.effects = make([]effect.Effect, 0, 4) // Most steps then allocate once.
	}
	o.effects = append(o.effects, e)
}

// Eventf emits an event for operators.
func (o *Outbox) Eventf(kind effect.EventKind, format string, args ...any) {
	o.Emit(effect.Event{Kind: kind, Text: fmt.Sprintf(format, args...)})
}

// Send sends m to each node. A message to this node itself is handled before the step ends, so no
// component needs a separate path for work that happens to be local.
func (o *Outbox) Send(m wire.Message, to ...cluster.NodeID) {
	remote := make([]cluster.NodeID, 0, len(to))
	for _, node := range to {
		if node == o.self {
			o.local = append(o.local, m)
		} else if o.Admits(node) {
			remote = append(remote, node)
		}
	}
	if len(remote) > 0 {
		o.Emit(effect.Send{To: remote, Message: m})
	}
}

// Due reports whether the deadline has come. If it has not, the node will be woken when it does.
func (o *Outbox) Due(now, deadline mono.Time) bool {
	if now < deadline {
		o.wake = min(o.wake, deadline)
	}
	return now >= deadline
}

// Wake returns the earliest deadline passed to Due since ForgetDeadlines.
func (o *Outbox) Wake() mono.Time { return o.wake }

// ForgetDeadlines precedes a reconcile, in which every component registers its deadlines again.
func (o *Outbox) ForgetDeadlines() { o.wake = mono.Never }

// StatusChanged records that the node's status is out of date.
func (o *Outbox) StatusChanged(u Urgency) { o.urgency = max(o.urgency, u) }

// TakeStatusChange reports whether anything at least this urgent was announced, and if so clears it.
func (o *Outbox) TakeStatusChange(atLeast Urgency) bool {
	if o.urgency < atLeast {
		return false
	}
	o.urgency = Unchanged
	return true
}

// TakeLocal removes and returns the messages that the node has sent itself.
func (o *Outbox) TakeLocal() []wire.Message {
	local := o.local
	o.local = nil
	return local
}

// TakeEffects removes and returns the effects so far.
func (o *Outbox) TakeEffects() []effect.Effect {
	effects := o.effects
	o.effects = nil
	return effects
}
