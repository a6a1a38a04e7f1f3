package core

import (
	"exo/core/cluster"
	"exo/core/input"
	"exo/core/internal/peers"
	"exo/core/mono"
	"exo/core/wire"
)

func (n *Node) receiveFromPeer(now mono.Time, in input.Received) {
	if in.From.Node == n.peers.Self.Node || !n.gate.Admits(in.From.Node) {
		return
	}
	peer, isNew := n.peers.Observe(now, in.From)
	if isNew {
		n.sendHeartbeat(peer.Node) // Answering at once completes the two-way link without waiting for a beat.
		n.stale = true
	}
	n.receive(now, peer, in.Message)
}

// receive is [Node.take] for a message, from a peer or from the node itself.
func (n *Node) receive(now mono.Time, from *peers.Peer, message wire.Message) {
	changed := true
	switch m := message.(type) {
	case *wire.Heartbeat:
		changed = n.peers.UpdateHeartbeat(now, from, *m)
	case *wire.Status:
		n.peers.UpdateStatus(from, m.NodeStatus)
		n.mesh.DialPeersOf(from)
	case *wire.Goodbye:
		n.peers.Depart(from)
		n.incidents.Goodbye(from.Member)
	case *wire.Access:
		if changed = n.gate.Learn(m.Access); changed {
			n.sendHeartbeat(from.Node) // A call may be waiting for this node to have the change.
		}

	case *wire.Join:
		n.peers.UpdateHeartbeat(now, from, m.Heartbeat)
		n.peers.UpdateStatus(from, m.Status)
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
			n.master.commands.Submit(from.Member, m)
		}
	case *wire.Reply:
		n.commands.Replied(m)
		n.nodeCommands.Replied(m)
	case *wire.NodeCommand:
		if m.Action == cluster.Drain || m.Action == cluster.Undrain {
			n.drain(from.Node, m.NodeCommand)
		} else {
			n.files.Command(now, from.Node, m.NodeCommand)
		}
	case *wire.Query:
		n.queryServer.Receive(now, from.Node, m.Query)
	case *wire.QueryReply:
		n.queries.Replied(from.Node, m)

	case *wire.Dispatch:
		n.host.Dispatch(now, from.Member, m)
	case *wire.Leases:
		changed = n.host.RenewLeases(now, from.Member, m)
	case *wire.Outputs:
		changed = n.owner.Outputs(now, from.Member, m.Outputs)
	case *wire.Dropped:
		n.owner.Dropped(now, m)
	case *wire.Response:
		changed = n.responses.Receive(now, from.Member, m)
	case *wire.ResponsesDeleted:
		n.responses.Deleted(from.Node, m)
	}
	n.stale = n.stale || changed
}
