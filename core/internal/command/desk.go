package command

import (
	"slices"

	"exo/core/internal/outbox"
	"exo/core/internal/replication"
	"exo/core/wire"
)

// A ticket is a command at the master. It is kept until its sender's floor passes it, so that a
// repeat gets the first answer: a command that was refused must not succeed afterwards.
type ticket struct {
	from     wire.Member
	seq      uint64
	command  wire.Command
	answer   *wire.Answer
	index    uint64 // the log's length when the answer was decided
	answered bool
}

type floor struct {
	boot wire.BootID
	seq  uint64
}

// A Desk is where a master takes commands.
type Desk struct {
	out     *outbox.Outbox
	log     *replication.Log
	execute func(wire.Command) wire.Answer
	tickets []*ticket // in order of arrival
	floors  map[wire.NodeID]floor
}

// NewDesk returns a desk that has execute decide commands and write what they change to log.
func NewDesk(log *replication.Log, execute func(wire.Command) wire.Answer, out *outbox.Outbox) *Desk {
	return &Desk{out: out, log: log, execute: execute, floors: map[wire.NodeID]floor{}}
}

// Submit takes in a command from a member.
func (d *Desk) Submit(from wire.Member, submit *wire.Submit) {
	if member, _ := d.log.State().Member(from.Node); member != from || submit.Session != d.log.State().Session {
		return
	}
	lowest := submit.Floor
	if known := d.floors[from.Node]; known.boot == from.Boot {
		lowest = max(lowest, known.seq)
	}
	d.floors[from.Node] = floor{from.Boot, lowest}
	d.tickets = slices.DeleteFunc(d.tickets, func(t *ticket) bool {
		return t.from.Node == from.Node && (t.from != from || t.seq < lowest)
	})

	if i := slices.IndexFunc(d.tickets, func(t *ticket) bool { return t.from == from && t.seq == submit.Seq }); i >= 0 {
		d.tickets[i].answered = false
	} else if submit.Seq >= lowest {
		d.tickets = append(d.tickets, &ticket{from: from, seq: submit.Seq, command: submit.Command})
	}
}

// Review decides the commands that have arrived, unless a node is expected. It releases an answer,
// be it to a read or a refusal, once all that the answer rests on is committed.
func (d *Desk) Review() {
	for _, t := range d.tickets {
		if t.answer == nil && len(d.log.State().Expected) == 0 {
			answer := d.execute(t.command)
			t.answer, t.index = &answer, d.log.State().Index
		}
		switch {
		case t.answer == nil || t.answered:
		case t.index <= d.log.Committed():
			d.reply(t, *t.answer)
		case d.log.Unwritable():
			// The command still took effect: unloading a model is how a user comes to free the disk.
			d.reply(t, unconfirmed(*t.answer, d.log.Unstored()))
		}
	}
}

func (d *Desk) reply(t *ticket, answer wire.Answer) {
	t.answered = true
	d.out.Send(&wire.Reply{Command: t.command.ID, Answer: answer}, t.from.Node)
}

// unconfirmed marks an answer that rests on records which no disk has. A refusal keeps its reason.
func unconfirmed(answer wire.Answer, unstored *wire.Refusal) wire.Answer {
	switch {
	case unstored == nil:
	case answer.Refusal == nil:
		answer.Refusal = unstored
	default:
		answer = wire.Answer{Refusal: &wire.Refusal{Code: unstored.Code, Reason: answer.Refusal.Reason + "; besides, " + unstored.Reason}}
	}
	return answer
}
