package transfer

import (
	"slices"
	"time"

	"exo/core/effect"
	"exo/core/input"
	"exo/core/mono"
	"exo/core/wire"
)

// startWait is how long the answer to a start waits to see whether the download can begin.
const startWait = 10 * time.Second

// A duty is an order that this node has received. It is remembered for as long as it can be
// repeated, so that it takes effect once.
type duty struct {
	wire.Order
	from       wire.NodeID
	receivedAt mono.Time
	begun      bool
	deleting   bool
	answer     *wire.Answer
}

// Ordered takes in an order.
func (t *Transfers) Ordered(now mono.Time, from wire.NodeID, order *wire.Order) {
	switch i := slices.IndexFunc(t.duties, func(d *duty) bool { return d.ID == order.ID }); {
	case i < 0 && len(t.duties) >= maxCalls:
		t.out.Send(&wire.Reply{Command: order.ID, Answer: refusal(wire.Busy, "the node has had %d calls about downloads within a minute", maxCalls)}, from)
	case i < 0:
		t.duties = append(t.duties, &duty{Order: *order, from: from, receivedAt: now})
	case t.duties[i].answer != nil:
		t.reply(t.duties[i], *t.duties[i].answer)
	}
}

// Deleted takes in the end of a deletion.
func (t *Transfers) Deleted(in input.Deleted) {
	for _, d := range t.duties {
		if !d.deleting || d.Card.Model != in.Model {
			continue
		}
		if d.deleting = false; in.Err != "" {
			t.reply(d, refusal(wire.Unavailable, "%s", in.Err))
		} else {
			t.reply(d, wire.Answer{})
		}
	}
}

func (t *Transfers) reply(d *duty, answer wire.Answer) {
	d.answer = &answer
	t.out.Send(&wire.Reply{Command: d.ID, Answer: answer}, d.from)
}

// deleting reports whether a model's files are about to go, so that nothing may fetch it.
func (t *Transfers) deleting(model wire.ModelID) bool {
	return slices.ContainsFunc(t.duties, func(d *duty) bool {
		return d.Verb == wire.DeleteFiles && d.Card.Model == model && d.begun && d.answer == nil
	})
}

func (t *Transfers) reviewDuties(now mono.Time, inUse func(wire.ModelID) bool) {
	t.duties = slices.DeleteFunc(t.duties, func(d *duty) bool { return d.answer != nil && now >= d.receivedAt.Add(2*orderLimit) })
	for _, d := range t.duties {
		switch {
		case d.answer != nil:
		case d.Verb == wire.StartDownload:
			t.startDownload(now, d)
		case d.Verb == wire.CancelDownload:
			t.cancelDownload(d)
		case d.Verb == wire.DeleteFiles:
			t.deleteFiles(d, inUse(d.Card.Model))
		default:
			t.reply(d, refusal(wire.Invalid, "the node's release cannot %q a model", d.Verb))
		}
	}
}

func (t *Transfers) startDownload(now mono.Time, d *duty) {
	model, f := d.Card.Model, t.fetchOf(d.Card.Model)
	setback := slices.IndexFunc(t.setbacks, func(s wire.Setback) bool { return s.Model == model && s.Err != "" })
	if tower := d.Card.Tower; tower != nil && !d.begun && !t.shelf.NoDownloads && !t.shelf.Holds(tower.Model) && len(t.manual) < maxCalls-1 {
		t.stopManual(tower.Model)
		t.manual = append(t.manual, *tower) // It is a download of its own from here on.
	}
	switch {
	case t.shelf.Holds(model):
		t.reply(d, wire.Answer{})
	case t.shelf.NoDownloads:
		t.reply(d, refusal(wire.Conflict, "node %s was started with --no-downloads", t.peers.Self.Node.Short()))
	case !d.begun && len(t.manual) >= maxCalls:
		t.reply(d, refusal(wire.Busy, "%d downloads are under way already", maxCalls))
	case !d.begun:
		t.stopManual(model)
		t.forgetSetback(model)
		d.begun, t.manual = true, append(t.manual, d.Card)
	case setback >= 0:
		t.reply(d, refusal(wire.Unavailable, "%s", t.setbacks[setback].Err))
	case f == nil || (f.phase == copying && f.stuckSince == mono.Never) || t.out.Due(now, d.receivedAt.Add(startWait)):
		t.reply(d, wire.Answer{})
	}
}

func (t *Transfers) cancelDownload(d *duty) {
	model, f := d.Card.Model, t.fetchOf(d.Card.Model)
	switch {
	case d.begun && (f == nil || f.phase < closing):
		t.reply(d, wire.Answer{})
	case d.begun:
	case slices.ContainsFunc(t.needs, func(w want) bool { return w.card.Model == model }):
		t.reply(d, refusal(wire.Conflict, "an instance is waiting for %s: delete the instance to stop the download", model))
	case f == nil:
		t.reply(d, refusal(wire.NotFound, "node %s is not downloading %s", t.peers.Self.Node.Short(), model))
	default:
		d.begun = true
		t.abandon(model, "")
		t.end(f, "")
	}
}

func (t *Transfers) deleteFiles(d *duty, inUse bool) {
	model, f := d.Card.Model, t.fetchOf(d.Card.Model)
	local, complete := t.shelf.Model(model)
	_, partial := t.shelf.Part(model)
	switch {
	case d.deleting:
	case d.begun && f != nil: // It has yet to let go of the folder.
	case d.begun:
		d.deleting = true
		t.out.Emit(effect.Delete{Model: model})
	case inUse:
		t.reply(d, refusal(wire.Conflict, "%s is in use on node %s: delete its instance first", model, t.peers.Self.Node.Short()))
	case local.ReadOnly:
		t.reply(d, refusal(wire.Conflict, "%s is read-only to exo: remove it yourself", local.Dir))
	case !complete && !partial && f == nil:
		t.forgetSetback(model)
		t.reply(d, refusal(wire.NotFound, "node %s has no files of %s", t.peers.Self.Node.Short(), model))
	default:
		d.begun = true
		if t.abandon(model, ""); f != nil {
			t.end(f, "")
		}
		t.deleteFiles(d, inUse)
	}
}
