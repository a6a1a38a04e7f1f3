package core

import (
	"exo/core/effect"
	"exo/core/input"
	"exo/core/internal/peers"
	"exo/core/mono"
	"exo/core/wire"
)

func (n *Node) decode(now mono.Time, in input.Received) {
	if in.From == n.peers.Self.Node || !n.gate.Admits(in.From) {
		return
	}
	boot, message, err := n.peers.Decode(in.From, in.Data)
	if err != nil {
		n.out.Note(effect.NoteUnreadable, "dropped a message from node %s: %v", in.From.Short(), err)
		return
	}
	peer, isNew := n.peers.Meet(now, wire.Member{Node: in.From, Boot: boot})
	if isNew {
		n.sendHeartbeat(peer.Node) // It links to this node as soon as it knows that it is heard.
		n.stale = true
	}
	n.receive(now, peer, message)
}

// receive is take for messages, those that the node sent itself included.
func (n *Node) receive(now mono.Time, from *peers.Peer, message wire.Message) {
	changed := true
	switch m := message.(type) {
	case *wire.Heartbeat:
		changed = n.peers.Beat(now, from, *m)
	case *wire.Reading:
		n.peers.Read(from, *m)
		n.mesh.DialFriendsOf(from)
	case *wire.Goodbye:
		n.peers.Depart(from)
	case *wire.Access:
		if changed = n.gate.Learn(*m); changed {
			n.sendHeartbeat(from.Node) // A call may be waiting for this node to have the change.
		}

	case *wire.Join:
		n.peers.Beat(now, from, m.Heartbeat)
		n.peers.Read(from, m.Reading)
		if n.master != nil {
			n.master.admit(now, from, m)
		}
	case *wire.Snapshot:
		n.gate.Learn(m.State.Access)
		n.install(m)
	case *wire.Append:
		if n.follows(m.Session) && n.joined() == m.Session && !n.replica.Extend(m.Entries) {
			n.join()
		}
	case *wire.Submit:
		if n.master != nil {
			n.master.desk.Submit(from.Member, m)
		}
	case *wire.Reply:
		n.commands.Replied(m)
		n.orders.Replied(m)
	case *wire.Order:
		n.files.Ordered(now, from.Node, m)

	case *wire.Dispatch:
		n.host.Dispatch(now, from.Member, m)
	case *wire.Claims:
		changed = n.host.Claims(now, from.Member, m)
	case *wire.Outputs:
		changed = n.owner.Outputs(now, from.Member, m.Outputs)
	case *wire.Dropped:
		n.owner.Dropped(now, m)
	}
	n.stale = n.stale || changed
}
