// Package incidentlog remembers a cluster's recent failures, and how long each lasted.
//
// Every node derives its own log by comparing successive states. So it needs no messages, and survives the
// loss of the master.
package incidentlog

import (
	"slices"
	"time"

	"exo/core/cluster"
	"exo/core/codec"
	"exo/core/internal/peers"
	"exo/core/mono"
)

// kept is how many incidents a node remembers.
const kept = 64

// Kind is what happened.
type Kind string

// The kinds of incident. The first four last until they have an [Outcome].
const (
	InstanceFailed Kind = "instance_failed"
	InstanceMoved  Kind = "instance_moved" // It was placed again, though nothing had failed.
	NodeLost       Kind = "node_lost"
	NodeLeft       Kind = "node_left" // It said goodbye.
	NodeJoined     Kind = "node_joined"
	NodeRemoved    Kind = "node_removed"
	NodeRestarted  Kind = "node_restarted"
	MasterChanged  Kind = "master_changed"
)

// Outcome is how an incident ended.
type Outcome string

// The outcomes.
const (
	Ongoing   Outcome = "ongoing"
	Recovered Outcome = "recovered" // The instance serves, or the node is back.
	Parked    Outcome = "parked"
	Unloaded  Outcome = "unloaded"
	Instant   Outcome = "instant" // The incident is not of a kind that lasts.
)

// An Incident is timed from when this node learnt of it.
type Incident struct {
	Kind    Kind
	Outcome Outcome
	Began   mono.Time
	Took    time.Duration
	// Node is the subject of the incident, or where the fault was observed. Name is its name at the time.
	Node cluster.NodeID
	Name string

	Instance cluster.InstanceID
	Model    cluster.ModelID
	Failure  *cluster.Failure
	// Retries counts the further generations that failed before the incident ended.
	Retries int
}

// A Log is empty at first.
type Log struct {
	incidents []Incident // the oldest first
	seen      cluster.State
	// names are those of the members in seen, which are still needed once a member has gone.
	names []string
	// left are the members in seen that have said goodbye. That may overtake their last heartbeat.
	left []cluster.Member
}

// Goodbye records that a node has shut down.
func (c *Log) Goodbye(member cluster.Member) {
	if slices.Contains(c.seen.Members, member) && !slices.Contains(c.left, member) {
		c.left = append(c.left, member)
	}
}

// Incidents returns what is remembered, the latest first.
func (c *Log) Incidents() []Incident {
	incidents := slices.Clone(c.incidents)
	slices.Reverse(incidents)
	return incidents
}

// Reconcile compares a state with the last one. It must be settled, or expected nodes would look lost.
func (c *Log) Reconcile(now mono.Time, state cluster.State, table *peers.Table) {
	if state.Session != c.seen.Session || state.Index != c.seen.Index {
		if c.seen.Session != (cluster.SessionID{}) {
			c.compareMembers(now, state, table)
			c.compareInstances(now, state, table)
		}
		c.seen, c.names = state, make([]string, len(state.Members))
		c.left = slices.DeleteFunc(c.left, func(m cluster.Member) bool { return !slices.Contains(state.Members, m) })
	}
	for i, name := range c.names {
		if name != "" {
			continue
		}
		if peer, ok := table.Heard(state.Members[i].Node); ok {
			c.names[i] = peer.Status.Profile.Name
		}
	}
	for i := range c.incidents {
		incident := &c.incidents[i]
		if incident.Outcome != Ongoing {
			continue
		}
		if record, _ := state.Access.Node(incident.Node); incident.Instance == "" && record.Removed {
			incident.Kind, incident.Outcome = NodeRemoved, Instant
		} else if incident.Outcome = outcome(incident, state, table); incident.Outcome != Ongoing {
			incident.Took = now.Sub(incident.Began)
		}
	}
}

func (c *Log) compareMembers(now mono.Time, state cluster.State, table *peers.Table) {
	for _, was := range c.seen.Members {
		switch is, present := state.Member(was.Node); {
		case !present && c.shutDown(was, table):
			c.add(now, Incident{Kind: NodeLeft, Outcome: Ongoing, Node: was.Node})
		case !present:
			c.add(now, Incident{Kind: NodeLost, Outcome: Ongoing, Node: was.Node})
		case is != was:
			c.add(now, Incident{Kind: NodeRestarted, Outcome: Instant, Node: was.Node})
		}
	}
	for _, is := range state.Members {
		_, known := c.seen.Member(is.Node)
		if missed := c.ongoing(func(i Incident) bool { return i.Instance == "" && i.Node == is.Node }); !known && missed == nil {
			c.add(now, Incident{Kind: NodeJoined, Outcome: Instant, Node: is.Node})
		}
	}
	if state.Session.Master != c.seen.Session.Master {
		c.add(now, Incident{Kind: MasterChanged, Outcome: Instant, Node: state.Session.Master})
	}
}

func (c *Log) compareInstances(now mono.Time, state cluster.State, table *peers.Table) {
	for _, was := range c.seen.Instances {
		is, _ := state.Instance(was.ID)
		spec := state.Spec(was.ID)
		if was.Assignment == nil || spec == nil || (is.Assignment != nil && is.Assignment.Generation == was.Assignment.Generation) {
			continue
		}
		incident := Incident{Kind: InstanceMoved, Outcome: Ongoing, Instance: was.ID, Model: spec.Card.Model}
		if failure := newFailure(was, is, state, table); failure != nil {
			incident.Kind, incident.Node, incident.Failure = InstanceFailed, failure.Node, failure
		}
		switch earlier := c.ongoing(func(i Incident) bool { return i.Instance == was.ID }); {
		case earlier == nil:
			c.add(now, incident)
		case incident.Failure == nil:
		case earlier.Failure == nil || incident.Failure.Cause == cluster.CauseNodeLost:
			// A lost node explains the broken ring that was seen just before it.
			earlier.Kind, earlier.Failure, earlier.Node, earlier.Name = InstanceFailed, incident.Failure, incident.Node, c.name(incident.Node)
		default:
			earlier.Retries++
		}
	}
}

// newFailure returns the failure that ended a generation, or nil. LastFailure alone does not tell, since it
// is kept when an instance moves off a draining node or a new master adopts another generation.
func newFailure(was, is cluster.Instance, state cluster.State, table *peers.Table) *cluster.Failure {
	if is.LastFailure == nil || !codec.Equal(was.LastFailure, is.LastFailure) || is.Failures > was.Failures {
		return is.LastFailure
	}
	handedOver := slices.ContainsFunc(was.Assignment.Shards, func(s cluster.Shard) bool { return leaving(s.Member, table) })
	vanished := slices.ContainsFunc(was.Assignment.Shards, func(s cluster.Shard) bool { return !slices.Contains(state.Members, s.Member) })
	moved := was.Next != nil && is.Assignment != nil && is.Assignment.Generation == was.Next.Generation
	if handedOver || (!vanished && moved) || (!vanished && was.Assignment.Generation.Session != state.Session) {
		return nil
	}
	return is.LastFailure
}

func outcome(incident *Incident, state cluster.State, table *peers.Table) Outcome {
	if incident.Instance == "" {
		if _, back := state.Member(incident.Node); back {
			return Recovered
		}
		return Ongoing
	}
	switch instance, _ := state.Instance(incident.Instance); {
	case state.Spec(incident.Instance) == nil:
		return Unloaded
	case instance.Parked:
		return Parked
	case instance.Assignment != nil && table.Ready(instance.Assignment):
		return Recovered
	}
	return Ongoing
}

// shutDown also takes a heartbeat's word for it, since a goodbye is sent only once.
func (c *Log) shutDown(member cluster.Member, table *peers.Table) bool {
	peer, ok := table.Heard(member.Node)
	return slices.Contains(c.left, member) || (ok && peer.Member == member && peer.Heartbeat.Leaving)
}

func leaving(member cluster.Member, table *peers.Table) bool {
	peer, ok := table.Heard(member.Node)
	return ok && peer.Member == member && peer.Vacating()
}

func (c *Log) ongoing(matches func(Incident) bool) *Incident {
	if i := slices.IndexFunc(c.incidents, func(i Incident) bool { return i.Outcome == Ongoing && matches(i) }); i >= 0 {
		return &c.incidents[i]
	}
	return nil
}

func (c *Log) name(node cluster.NodeID) string {
	if i := slices.IndexFunc(c.seen.Members, func(m cluster.Member) bool { return m.Node == node }); i >= 0 {
		return c.names[i]
	}
	return ""
}

func (c *Log) add(now mono.Time, incident Incident) {
	incident.Began, incident.Name = now, c.name(incident.Node)
	if len(c.incidents) == kept {
		c.incidents = slices.Delete(c.incidents, 0, 1)
	}
	c.incidents = append(c.incidents, incident)
}
