package core

import (
	"exo/core/internal/outbox"
	"exo/core/internal/peers"
	"exo/core/mono"
	"exo/core/wire"
)

// redialBeats is how many heartbeats pass between attempts to reach the peers of peers.
const redialBeats = 5

// beat is the once-a-second work. All of it repairs what a lost message would leave undone: when
// nothing is lost, no request or recovery waits for it.
func (n *Node) beat(now mono.Time) {
	n.nextBeat = now.Add(peers.BeatInterval)
	n.beats++
	n.catchUp()
	n.owner.Beat()
	for peer := range n.peers.Others() {
		if n.beats%redialBeats == 0 {
			n.mesh.DialFriendsOf(peer)
		}
		// The peer's heartbeat can lag by a beat, so only an older version than that was lost.
		if peer.Heartbeat.Read < n.readingsAtBeat[0] {
			n.out.Send(&n.peers.Self.Reading, peer.Node)
		}
	}
	n.readingsAtBeat = [2]uint64{n.readingsAtBeat[1], n.peers.Self.Reading.Version}
}

// publishReading sends a new reading if one is due, and reports whether it did.
func (n *Node) publishReading(beat bool) bool {
	urgency := outbox.AtOnce
	if beat {
		urgency = outbox.WithNextBeat
	}
	if !n.out.TakeNews(urgency) {
		return false
	}
	reading := &n.peers.Self.Reading
	*reading = wire.Reading{
		Version:   reading.Version + 1,
		Profile:   n.profile,
		Links:     n.mesh.Links(n.survey.Fastest),
		Bandwidth: n.survey.Bandwidth(),
		Runners:   n.worker.Reports(),
		Demands:   n.owner.Demands(),
		KeyUse:    n.gate.InFlight(),
	}
	n.files.Describe(reading)
	n.out.Send(reading, n.mesh.Connected()...)
	return true
}

func (n *Node) updateHeartbeat() {
	beat := &n.peers.Self.Heartbeat
	beat.Applied, beat.Stored = n.replica.Progress(n.session)
	beat.DiskError = n.replica.DiskError()
	beat.Leaving = n.exitBy != mono.Never
	beat.Standing.Members = 0
	if n.master != nil {
		beat.Standing.Members = len(n.replica.State.Members)
	}
}

// announceHeartbeat sends the heartbeat to whoever should not wait for the next beat to hear it.
func (n *Node) announceHeartbeat(beat bool) {
	n.updateHeartbeat()
	was, is := n.announced, n.peers.Self.Heartbeat
	n.announced = is
	switch {
	case beat || is.Standing != was.Standing || is.Leaving != was.Leaving || is.DiskError != was.DiskError:
		for _, node := range n.mesh.Connected() {
			n.sendHeartbeat(node)
		}
	case is.Stored != was.Stored && n.follows(n.session):
		n.sendHeartbeat(n.session.Master)
	}
}

func (n *Node) sendHeartbeat(to wire.NodeID) {
	beat := n.heartbeatFor(to)
	n.out.Send(&beat, to)
}

func (n *Node) heartbeatFor(to wire.NodeID) wire.Heartbeat {
	n.peers.Self.Heartbeat.Seq++
	beat := n.peers.Self.Heartbeat
	beat.Access, beat.AccessStored = n.gate.Digest(), n.replica.AccessStored()
	if peer, ok := n.peers.Heard(to); ok {
		beat.Hears, beat.Read = peer.Boot, peer.Reading.Version
	}
	return beat
}
