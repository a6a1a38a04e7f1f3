// Package election decides whom a node follows.
//
// There are no votes and no quorum, because one of two laptops must keep serving when the other
// sleeps. A node joins the strongest master that it is linked to, and leads when there is none.
// When two masters meet, the weaker joins the stronger.
package election

import (
	"cmp"
	"time"

	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/internal/outbox"
	"exo/core/internal/peers"
	"exo/core/mono"
	"exo/core/wire"
)

const (
	// discoveryWait is how long a starting node gives discovery to find a session.
	discoveryWait = time.Second
	// yieldWait is how long a node waits for a stronger one, also without a master, to lead.
	yieldWait = 2 * time.Second
)

// An Election keeps this node's election state up to date.
type Election struct {
	out   *outbox.Outbox
	peers *peers.Table
	state *wire.ElectionState

	leadFrom mono.Time         // when this node may first lead
	lost     cluster.SessionID // the session that it was last in
	terms    uint64
}

// New returns the election of a node that has just started.
func New(now mono.Time, table *peers.Table, out *outbox.Outbox) *Election {
	e := &Election{out: out, peers: table, state: &table.Self.Heartbeat.Election}
	e.Restart(now)
	return e
}

// Restart makes the node look for a session as if it had just started.
func (e *Election) Restart(now mono.Time) { e.seek(now.Add(discoveryWait)) }

func (e *Election) seek(leadFrom mono.Time) {
	e.lost, e.leadFrom = e.state.Session, leadFrom
	e.state.Session = cluster.SessionID{}
}

// Reconcile changes the node's session if what it knows of its peers calls for that.
func (e *Election) Reconcile(now mono.Time) {
	self, rival := e.peers.Self, e.strongestMaster()
	switch session := e.state.Session; {
	case leads(self):
		if rival != nil && compare(rival, self) > 0 {
			e.follow(rival)
		}
		return
	case session != cluster.SessionID{}:
		if master, ok := e.peers.Linked(session.Master); ok && master.Heartbeat.Election.Session == session {
			return
		}
		e.seek(now)
	}

	switch {
	case rival != nil && (rival.Heartbeat.Election.Forced || !e.state.Forced):
		e.follow(rival)
	case !e.out.Due(now, e.leadFrom):
	case e.strongerSeeker() && !e.out.Due(now, e.leadFrom.Add(yieldWait)):
	default:
		e.terms++
		e.state.Session = cluster.SessionID{Master: self.Node, Term: uint64(self.Boot) + e.terms}
		e.out.Eventf(effect.EventElection, "this node is master")
	}
}

func (e *Election) follow(master *peers.Peer) {
	e.state.Session = master.Heartbeat.Election.Session
	e.out.Eventf(effect.EventElection, "following master %s", master.Node.Short())
}

func (e *Election) strongestMaster() *peers.Peer {
	var strongest *peers.Peer
	for peer := range e.peers.Others() {
		if leads(peer) && (strongest == nil || compare(peer, strongest) > 0) {
			strongest = peer
		}
	}
	return strongest
}

// strongerSeeker reports whether a stronger peer has no master, or is about to find that out.
func (e *Election) strongerSeeker() bool {
	for peer := range e.peers.Others() {
		session := peer.Heartbeat.Election.Session
		if (session == cluster.SessionID{} || session == e.lost) && compare(peer, e.peers.Self) > 0 {
			return true
		}
	}
	return false
}

func leads(p *peers.Peer) bool { return p.Heartbeat.Election.Session.Master == p.Node }

// compare orders nodes by strength: forced first, then by the size of the session led, then by id.
func compare(a, b *peers.Peer) int {
	if forced := a.Heartbeat.Election.Forced; forced != b.Heartbeat.Election.Forced {
		if forced {
			return 1
		}
		return -1
	}
	return cmp.Or(cmp.Compare(following(a), following(b)), cmp.Compare(a.Node, b.Node))
}

func following(p *peers.Peer) int {
	if !leads(p) {
		return 0
	}
	return p.Heartbeat.Election.Members
}
