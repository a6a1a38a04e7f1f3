package core

import (
	"exo/core/cluster"
	"exo/core/internal/outbox"
	"exo/core/internal/peers"
	"exo/core/mono"
	"exo/core/wire"
)

// redialBeats is how many heartbeats pass between attempts to reach the peers of peers.
const redialBeats = 5

// beat runs once a second, and only retransmits. When no message is lost, nothing waits for it.
func (n *Node) beat(now mono.Time) {
	n.nextBeat = now.Add(peers.BeatInterval)
	n.beats++
	n.catchUp()
	n.owner.Beat()
	for peer := range n.peers.Others() {
		if n.beats%redialBeats == 0 {
			n.mesh.DialPeersOf(peer)
		}
		// An acknowledgement can lag by one beat, so only a status older than that counts as lost.
		if peer.Heartbeat.StatusVersion < n.statusAtBeat[0] {
			n.out.Send(&wire.Status{NodeStatus: n.peers.Self.Status}, peer.Node)
		}
	}
	n.statusAtBeat = [2]uint64{n.statusAtBeat[1], n.peers.Self.Status.Version}
}

// publishStatus sends a new status if one is due, and reports whether it did.
func (n *Node) publishStatus(beat bool) bool {
	urgency := outbox.AtOnce
	if beat {
		urgency = outbox.WithNextBeat
	}
	if !n.out.TakeStatusChange(urgency) {
		return false
	}
	status := &n.peers.Self.Status
	*status = cluster.NodeStatus{
		Version:      status.Version + 1,
		Profile:      n.profile,
		Links:        n.mesh.Links(n.profiler.Fastest),
		Runners:      n.worker.Reports(),
		Detached:     n.worker.Detached(),
		Drained:      n.departure.drained || n.departure.unplugged,
		LoadRequests: n.owner.LoadRequests(),
		KeyUse:       n.gate.InFlight(),
	}
	n.profiler.Describe(status)
	n.files.Describe(status)
	n.out.Send(&wire.Status{NodeStatus: *status}, n.mesh.Connected()...)
	return true
}

func (n *Node) updateHeartbeat() {
	beat := &n.peers.Self.Heartbeat
	beat.Applied, beat.Stored = n.replica.Progress(n.session)
	beat.DiskError = n.replica.DiskError()
	beat.Leaving = n.departure.since != mono.Never
	beat.Election.Members = 0
	if n.master != nil {
		beat.Election.Members = len(n.replica.State.Members)
	}
}

// announceHeartbeat sends the heartbeat on a beat, and at once if a peer is waiting for a change in it.
func (n *Node) announceHeartbeat(beat bool) {
	n.updateHeartbeat()
	was, is := n.announced, n.peers.Self.Heartbeat
	n.announced = is
	switch {
	case beat || is.Election != was.Election || is.Leaving != was.Leaving || is.DiskError != was.DiskError:
		for _, node := range n.mesh.Connected() {
			n.sendHeartbeat(node)
		}
	case is.Stored != was.Stored && n.follows(n.session):
		n.sendHeartbeat(n.session.Master)
	}
}

func (n *Node) sendHeartbeat(to cluster.NodeID) {
	beat := n.heartbeatFor(to)
	n.out.Send(&beat, to)
}

func (n *Node) heartbeatFor(to cluster.NodeID) wire.Heartbeat {
	n.peers.Self.Heartbeat.Seq++
	beat := n.peers.Self.Heartbeat
	beat.Access, beat.AccessStored = n.gate.Digest(), n.replica.AccessStored()
	if peer, ok := n.peers.Heard(to); ok {
		beat.Hears, beat.StatusVersion = peer.Boot, peer.Status.Version
	}
	return beat
}
