package core

import (
	"slices"

	"exo/core/cluster"
	"exo/core/internal/command"
	"exo/core/internal/idle"
	"exo/core/internal/peers"
	"exo/core/internal/planner"
	"exo/core/internal/replication"
	"exo/core/mono"
	"exo/core/wire"
)

// master holds the components that exist only while the node leads. Each session gets new ones.
type master struct {
	log      *replication.Log
	planner  *planner.Planner
	commands *command.Server
}

func (m *master) reconcile(now mono.Time, periods idle.Periods) {
	m.log.Prune(now)
	m.planner.Reconcile(now, periods)
	m.commands.Reconcile()
	m.log.Flush()
}

func (m *master) admit(now mono.Time, peer *peers.Peer, join *wire.Join) {
	if m.log.Admit(peer, join) {
		m.planner.Adopt(now, peer, join.OnDemand)
	}
}

// enterSession acts on the election's choice, if that has changed.
func (n *Node) enterSession(now mono.Time) {
	session := n.peers.Self.Heartbeat.Election.Session
	if session == n.session {
		return
	}
	n.session, n.master = session, nil
	switch session.Master {
	case "":
	case n.peers.Self.Node:
		log := replication.Lead(now, n.rejoining, n.replica, n.peers, n.out)
		plans := planner.New(log, n.peers, n.out)
		n.master = &master{log: log, planner: plans, commands: command.NewServer(log, plans.Execute, n.out)}
		n.rejoining = false
	default:
		n.join()
	}
}

// join offers the master this node's records and runners, and asks for its state.
func (n *Node) join() {
	n.updateHeartbeat()
	n.out.Send(&wire.Join{
		Heartbeat:     n.heartbeatFor(n.session.Master),
		Status:        n.peers.Self.Status,
		Records:       n.replica.State.Records,
		CustomCards:   n.replica.State.CustomCards,
		InstanceLinks: n.replica.State.InstanceLinks,
		Aliases:       n.replica.State.Aliases,
		OnDemand:      slices.DeleteFunc(slices.Clone(n.replica.State.Instances), func(i cluster.Instance) bool { return i.OnDemand == nil }),
	}, n.session.Master)
}

func (n *Node) install(snapshot *wire.Snapshot) {
	switch {
	case !n.follows(snapshot.State.Session):
	case n.replica.Install(snapshot.State):
		n.rejoining = false
	default:
		n.join()
	}
}

// catchUp sends another Join if this node lacks the session's state or lags behind the master's log. A lost
// Join, Snapshot or Append causes that, and so does being removed from the members.
func (n *Node) catchUp() {
	if master, ok := n.peers.Linked(n.session.Master); ok && n.master == nil &&
		(n.joined() != n.session || master.Heartbeat.Applied > n.replica.State.Index) {
		n.join()
	}
}

func (n *Node) follows(session cluster.SessionID) bool {
	return n.master == nil && session == n.session && session != cluster.SessionID{}
}

// joined returns the node's session once it holds that session's state, and zero until then.
func (n *Node) joined() cluster.SessionID {
	if n.replica.State.Session != n.session {
		return cluster.SessionID{}
	}
	return n.session
}

// settled reports whether the node has its session's state, and no more nodes are expected to add records
// to it.
func (n *Node) settled() bool {
	return n.joined() != cluster.SessionID{} && len(n.replica.State.Expected) == 0
}
