package core

import (
	"slices"
	"time"

	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/internal/outbox"
	"exo/core/mono"
	"exo/core/wire"
)

const (
	// A node that is shutting down gives the requests that depend on it requestGrace. That begins anew for as
	// long as its shards are moving, up to handoverLimit.
	requestGrace  = 4 * time.Second
	handoverLimit = time.Minute
	// handoverWait is how long it gives the master to begin moving its caches.
	handoverWait = 500 * time.Millisecond
	// rememberedDrains bounds the drain commands that are remembered, so that a late copy undoes no later one.
	rememberedDrains = 16
)

// A departure is a node's giving up of its shards: for good if it shuts down, or while it is drained.
type departure struct {
	since, exitBy mono.Time // since is never unless it shuts down
	drained       bool
	commands      []cluster.CommandID
	// onBattery is the last sample. unplugged drains the node as well, until an operator says otherwise.
	onBattery, unplugged bool
}

func (n *Node) shutDown(now mono.Time) {
	if d := &n.departure; d.since == mono.Never {
		d.since, d.exitBy = now, now.Add(requestGrace)
	}
	n.owner.Drain()
	n.responses.Drain()
}

func (n *Node) drain(from cluster.NodeID, command cluster.NodeCommand) {
	if d := &n.departure; !slices.Contains(d.commands, command.ID) {
		d.commands = append(d.commands[max(len(d.commands)-rememberedDrains+1, 0):], command.ID)
		d.drained, d.unplugged = command.Action == cluster.Drain, false
		n.out.Eventf(effect.EventMembership, "node %s has asked this node to %s", from.Short(), command.Action)
		n.out.StatusChanged(outbox.AtOnce)
		n.publishStatus(false) // Whoever has the answer sees its effect.
	}
	n.out.Send(&wire.Reply{Command: command.ID}, from)
}

func (n *Node) followPower(onBattery bool) {
	if d := &n.departure; onBattery != d.onBattery {
		d.onBattery, d.unplugged = onBattery, onBattery
		n.out.Eventf(effect.EventMembership, "this computer is on %s", map[bool]string{true: "its battery, so the node is drained", false: "mains power again"}[onBattery])
		n.out.StatusChanged(outbox.AtOnce)
	}
}

func (n *Node) mayExit(now mono.Time) bool {
	d := &n.departure
	if d.since == mono.Never {
		return false
	}
	hasCaches, underWay := n.worker.Handover(n.replica.State)
	if underWay {
		d.exitBy = min(now.Add(requestGrace), d.since.Add(handoverLimit))
	}
	mayBegin := hasCaches && len(n.replica.State.Members) > 1 && !n.out.Due(now, d.since.Add(handoverWait))
	return n.out.Due(now, d.exitBy) || (n.owner.Len() == 0 && !n.worker.Busy() && !underWay && !mayBegin)
}

func (n *Node) exit() {
	n.exited = true
	n.commands.Close()
	n.gate.Close()
	n.responses.Close()
	n.owner.Close()
	n.out.Send(&wire.Goodbye{}, n.mesh.Connected()...)
	n.worker.Close()
	n.files.Close()
	n.nodeCommands.Close()
	n.queries.Close()
	n.out.Emit(effect.Exit{})
}
