package transfer

import (
	"slices"
	"time"

	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/input"
	"exo/core/mono"
	"exo/core/wire"
)

// startWait is how long the answer to StartDownload waits to see whether the download can begin.
const startWait = 10 * time.Second

// A nodeCommand is one that this node has received. It is remembered while it may be retried, so that it
// takes effect once.
type nodeCommand struct {
	cluster.NodeCommand
	from       cluster.NodeID
	receivedAt mono.Time
	begun      bool
	deleting   bool
	answer     *cluster.Answer
}

// Command handles a node command, or a retry of one.
func (t *Transfers) Command(now mono.Time, from cluster.NodeID, command cluster.NodeCommand) {
	switch i := slices.IndexFunc(t.commands, func(d *nodeCommand) bool { return d.ID == command.ID }); {
	case i < 0 && len(t.commands) >= maxCalls:
		t.out.Send(&wire.Reply{Command: command.ID, Answer: statusError(cluster.Busy, "the node has had %d calls about downloads within a minute", maxCalls)}, from)
	case i < 0:
		t.commands = append(t.commands, &nodeCommand{NodeCommand: command, from: from, receivedAt: now})
	case t.commands[i].answer != nil:
		t.reply(t.commands[i], *t.commands[i].answer)
	}
}

// Deleted records the end of a deletion.
func (t *Transfers) Deleted(in input.Deleted) {
	for _, d := range t.commands {
		if !d.deleting || d.Card.Model != in.Model {
			continue
		}
		if d.deleting = false; in.Err != "" {
			t.reply(d, statusError(cluster.Unavailable, "%s", in.Err))
		} else {
			t.reply(d, cluster.Answer{})
		}
	}
}

func (t *Transfers) reply(d *nodeCommand, answer cluster.Answer) {
	d.answer = &answer
	t.out.Send(&wire.Reply{Command: d.ID, Answer: answer}, d.from)
}

// deleting reports whether a model's files are about to go, so that nothing may fetch it.
func (t *Transfers) deleting(model cluster.ModelID) bool {
	return slices.ContainsFunc(t.commands, func(d *nodeCommand) bool {
		return d.Action == cluster.DeleteFiles && d.Card.Model == model && d.begun && d.answer == nil
	})
}

func (t *Transfers) reconcileCommands(now mono.Time, inUse func(cluster.ModelID) bool) {
	t.commands = slices.DeleteFunc(t.commands, func(d *nodeCommand) bool { return d.answer != nil && now >= d.receivedAt.Add(2*commandTimeout) })
	for _, d := range t.commands {
		switch {
		case d.answer != nil:
		case d.Action == cluster.StartDownload:
			t.startDownload(now, d)
		case d.Action == cluster.CancelDownload:
			t.cancelDownload(d)
		case d.Action == cluster.DeleteFiles:
			t.deleteFiles(d, inUse(d.Card.Model))
		default:
			t.reply(d, statusError(cluster.Invalid, "%q is not an action on a model", d.Action))
		}
	}
}

func (t *Transfers) startDownload(now mono.Time, d *nodeCommand) {
	model, f := d.Card.Model, t.fetchOf(d.Card.Model)
	failed := slices.IndexFunc(t.failures, func(s cluster.DownloadFailure) bool { return s.Model == model && s.Err != "" })
	if tower := d.Card.Tower; tower != nil && !d.begun && !t.inventory.NoDownloads && !t.inventory.Holds(tower.Model) && len(t.manual) < maxCalls-1 {
		t.stopManual(tower.Model)
		t.manual = append(t.manual, *tower) // It is a download of its own from here on.
	}
	switch {
	case t.inventory.Holds(model):
		t.reply(d, cluster.Answer{})
	case t.inventory.NoDownloads:
		t.reply(d, statusError(cluster.Conflict, "node %s was started with --no-downloads", t.peers.Self.Node.Short()))
	case !d.begun && len(t.manual) >= maxCalls:
		t.reply(d, statusError(cluster.Busy, "%d downloads are under way already", maxCalls))
	case !d.begun:
		t.stopManual(model)
		t.forgetFailure(model)
		d.begun, t.manual = true, append(t.manual, d.Card)
	case failed >= 0:
		t.reply(d, statusError(cluster.Unavailable, "%s", t.failures[failed].Err))
	case f == nil || (f.phase == copying && f.stuckSince == mono.Never) || t.out.Due(now, d.receivedAt.Add(startWait)):
		t.reply(d, cluster.Answer{})
	}
}

func (t *Transfers) cancelDownload(d *nodeCommand) {
	model, f := d.Card.Model, t.fetchOf(d.Card.Model)
	switch {
	case d.begun && (f == nil || f.phase < closing):
		t.reply(d, cluster.Answer{})
	case d.begun:
	case slices.ContainsFunc(t.needs, func(w want) bool { return w.card.Model == model }):
		t.reply(d, statusError(cluster.Conflict, "an instance is waiting for %s: unload the instance to stop the download", model))
	case f == nil:
		t.reply(d, statusError(cluster.NotFound, "node %s is not downloading %s", t.peers.Self.Node.Short(), model))
	default:
		d.begun = true
		t.abandon(model, "")
		t.end(f, "")
	}
}

func (t *Transfers) deleteFiles(d *nodeCommand, inUse bool) {
	model, f := d.Card.Model, t.fetchOf(d.Card.Model)
	local, complete := t.inventory.Model(model)
	_, partial := t.inventory.PartialModel(model)
	switch {
	case d.deleting:
	case d.begun && f != nil: // The fetch still has the folder open.
	case d.begun:
		d.deleting = true
		t.out.Emit(effect.Delete{Model: model})
	case inUse:
		t.reply(d, statusError(cluster.Conflict, "%s is in use on node %s: unload it first", model, t.peers.Self.Node.Short()))
	case local.ReadOnly:
		t.reply(d, statusError(cluster.Conflict, "%s is read-only to exo: remove %s from it yourself", local.Dir, model))
	case !complete && !partial && f == nil:
		t.forgetFailure(model)
		t.reply(d, statusError(cluster.NotFound, "node %s has no files of %s", t.peers.Self.Node.Short(), model))
	default:
		d.begun = true
		if t.abandon(model, ""); f != nil {
			t.end(f, "")
		}
		t.deleteFiles(d, inUse)
	}
}
