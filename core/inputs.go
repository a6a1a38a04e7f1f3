package core

import (
	"fmt"

	"exo/core/codec"
	"exo/core/effect"
	"exo/core/input"
	"exo/core/internal/outbox"
	"exo/core/mono"
)

// take records an input. A case that returns cannot affect a decision; any other triggers a reconcile.
func (n *Node) take(now mono.Time, in input.Input) {
	switch in := in.(type) {
	case input.Wake:
		return
	case input.Received:
		n.receiveFromPeer(now, in)
		return
	case input.Unreadable:
		n.out.Eventf(effect.EventUnreadable, "dropped a message from node %s: %s", in.From.Short(), in.Err)
		return
	case input.RunnerStepped:
		n.prefills.Stepped(now, in)
		if ended := n.worker.Stepped(now, in); !ended {
			return
		}
	case input.RunnerLoad:
		n.worker.Load(in)
		return
	case input.RunnerSampled:
		n.worker.Sampled(now, in)
		return
	case input.Downloading:
		n.files.Downloading(in)
		return
	case input.UsageSampled:
		n.peers.Self.Heartbeat.Memory, n.peers.Self.Heartbeat.Usage = in.Memory, in.Usage
		return

	case input.Connected:
		if n.gate.Connect(in.Peer, in.Addr, in.Credentials) {
			n.sendHeartbeat(in.Peer)
			n.host.Resend(now, in.Peer)
		}
	case input.Stalled:
		n.mesh.Stall(in)
		n.sendHeartbeat(in.Peer) // Its acknowledgement has QUIC resend the rest, without waiting for a timer.
	case input.Pinged:
		if n.mesh.Pinged(now, in) {
			n.sendHeartbeat(in.Peer)
		}
	case input.Disconnected:
		n.gate.Disconnect(in.Peer)
	case input.Access:
		n.gate.Accept(now, in)
	case input.Profiled:
		if !codec.Equal(n.profile, in.Profile) {
			n.profile = in.Profile
			n.out.StatusChanged(outbox.AtOnce)
		}
	case input.PowerSampled:
		n.followPower(in.OnBattery)
	case input.BandwidthMeasured:
		n.profiler.BandwidthMeasured(now, in)
	case input.Probed:
		n.profiler.Probed(now, in)
	case input.Scanned:
		n.files.Scanned(in)
	case input.Stored:
		n.replica.Written(now, in.Err)
	case input.Command:
		n.commands.Accept(now, in.Command)
	case input.Generate:
		if in.Background != nil {
			n.responses.Accept(now, in)
		} else {
			n.owner.Accept(now, in)
		}
	case input.Cancel:
		n.owner.Cancel(in.Request)
		n.responses.Cancel(now, in.Request)
	case input.StoreResponse:
		n.responses.Put(now, in)
	case input.ReadResponse:
		n.responses.Read(now, in)
	case input.CloseReader:
		n.responses.CloseReader(in.Reader)
	case input.Pull:
		n.files.Pull(in)
	case input.CancelPull:
		n.files.CancelPull(in.Pull)
	case input.Fetched:
		n.files.Fetched(in)
	case input.Listed:
		n.files.Listed(now, in)
	case input.Copied:
		n.files.Copied(now, in)
	case input.Verified:
		n.files.Verified(in)
		n.worker.Verified(in)
	case input.Preflighted:
		n.files.Preflighted(in)
	case input.Deleted:
		n.files.Deleted(in)
	case input.NodeCommand:
		n.nodeCommands.Accept(now, in)
	case input.Query:
		n.queries.Accept(now, in)
	case input.Inspected:
		n.queryServer.Inspected(in)
	case input.EnginePrepared:
		n.worker.EnginePrepared(in)
		n.profiler.EnginePrepared(now, in)
	case input.RunnerBeat:
		n.worker.Beat(now, in)
	case input.RunnerPrefillRequest:
		n.prefills.Request(in)
	case input.RunnerLogged:
		n.worker.Logged(now, in)
	case input.RunnerRaised:
		n.worker.Raised(now, in)
	case input.RunnerExited:
		n.worker.Exited(in)
	case input.Shutdown:
		n.shutDown(now)
	default:
		panic(fmt.Sprintf("core: no case for %T", in))
	}
	n.stale = true
}
