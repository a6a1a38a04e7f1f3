package command

import (
	"slices"

	"exo/core/cluster"
	"exo/core/internal/outbox"
	"exo/core/internal/replication"
	"exo/core/wire"
)

// A submission is a command at the master. It is kept until the sender's Floor passes it, so that a retry
// gets the first answer: a command that was refused must not succeed later.
type submission struct {
	from     cluster.Member
	seq      uint64
	command  cluster.Command
	answer   *cluster.Answer
	index    uint64 // the log's length when the answer was decided
	answered bool
}

type floor struct {
	boot cluster.BootID
	seq  uint64
}

// A Server is where a master takes commands.
type Server struct {
	out         *outbox.Outbox
	log         *replication.Log
	execute     func(cluster.Command) cluster.Answer
	submissions []*submission // in order of arrival
	floors      map[cluster.NodeID]floor
}

// NewServer returns a server whose commands are decided by execute, which appends their changes to log.
func NewServer(log *replication.Log, execute func(cluster.Command) cluster.Answer, out *outbox.Outbox) *Server {
	return &Server{out: out, log: log, execute: execute, floors: map[cluster.NodeID]floor{}}
}

// Submit records a command from a member.
func (d *Server) Submit(from cluster.Member, submit *wire.Submit) {
	if member, _ := d.log.State().Member(from.Node); member != from || submit.Session != d.log.State().Session {
		return
	}
	lowest := submit.Floor
	if known := d.floors[from.Node]; known.boot == from.Boot {
		lowest = max(lowest, known.seq)
	}
	d.floors[from.Node] = floor{from.Boot, lowest}
	d.submissions = slices.DeleteFunc(d.submissions, func(t *submission) bool {
		return t.from.Node == from.Node && (t.from != from || t.seq < lowest)
	})

	if i := slices.IndexFunc(d.submissions, func(t *submission) bool { return t.from == from && t.seq == submit.Seq }); i >= 0 {
		d.submissions[i].answered = false
	} else if submit.Seq >= lowest {
		d.submissions = append(d.submissions, &submission{from: from, seq: submit.Seq, command: submit.Command})
	}
}

// Reconcile executes new commands, unless a node is expected. It sends an answer, even to a read or a
// refused command, only once the log is committed up to the state that the answer was based on.
func (d *Server) Reconcile() {
	for _, t := range d.submissions {
		if t.answer == nil && len(d.log.State().Expected) == 0 {
			answer := d.execute(t.command)
			t.answer, t.index = &answer, d.log.State().Index
		}
		switch {
		case t.answer == nil || t.answered:
		case t.index <= d.log.Committed():
			d.reply(t, *t.answer)
		case d.log.Unwritable():
			// The command still took effect, because a user may need it to free the disk.
			d.reply(t, unconfirmed(*t.answer, d.log.Unstored()))
		}
	}
}

func (d *Server) reply(t *submission, answer cluster.Answer) {
	t.answered = true
	d.out.Send(&wire.Reply{Command: t.command.ID, Answer: answer}, t.from.Node)
}

// unconfirmed marks an answer that is based on records that no disk has. An existing error keeps its
// reason.
func unconfirmed(answer cluster.Answer, unstored *cluster.StatusError) cluster.Answer {
	switch {
	case unstored == nil:
	case answer.Err == nil:
		answer.Err = unstored
	default:
		answer = cluster.Answer{Err: &cluster.StatusError{Code: unstored.Code, Reason: answer.Err.Reason + "; besides, " + unstored.Reason}}
	}
	return answer
}
