// Package command carries management calls to the master and their answers back, so that each takes
// effect at most once however often it is sent.
package command

import (
	"fmt"
	"slices"
	"time"

	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/internal/outbox"
	"exo/core/mono"
	"exo/core/wire"
)

const (
	// timeLimit covers a master's failure followed by a member's timeout.
	timeLimit = 15 * time.Second
	// maxCalls bounds the calls that one node has unanswered.
	maxCalls = 256
)

type call struct {
	seq      uint64
	command  cluster.Command
	deadline mono.Time
	sentTo   cluster.SessionID
	// sentElsewhere says that an earlier master was sent the command too.
	sentElsewhere bool
}

// A Client holds the commands that this node has accepted, until they are answered.
type Client struct {
	out   *outbox.Outbox
	seq   uint64
	calls []*call // in order of seq
}

// NewClient returns a client with no calls.
func NewClient(out *outbox.Outbox) *Client { return &Client{out: out} }

// Accept accepts a command.
func (c *Client) Accept(now mono.Time, command cluster.Command) {
	if len(c.calls) >= maxCalls {
		c.refuse(command.ID, cluster.Busy, fmt.Sprintf("%d management calls are waiting already", maxCalls))
		return
	}
	c.seq++
	c.calls = append(c.calls, &call{seq: c.seq, command: command, deadline: now.Add(timeLimit)})
}

// Reconcile times out late calls, and sends the others to the current master unless it has them already.
// With again set, it resends them all.
func (c *Client) Reconcile(now mono.Time, session cluster.SessionID, again bool) {
	c.calls = slices.DeleteFunc(c.calls, func(call *call) bool {
		late := c.out.Due(now, call.deadline)
		if late {
			c.refuse(call.command.ID, cluster.TimedOut, fmt.Sprintf(
				"the cluster did not confirm the call within %s, though it may still take effect; "+
					"a node may be unreachable, or its disk very slow", timeLimit))
		}
		return late
	})
	for _, call := range c.calls {
		if session != (cluster.SessionID{}) && (again || call.sentTo != session) {
			call.sentElsewhere = call.sentElsewhere || (call.sentTo != session && call.sentTo != cluster.SessionID{})
			call.sentTo = session
			c.out.Send(&wire.Submit{Session: session, Seq: call.seq, Floor: c.calls[0].seq, Command: call.command}, session.Master)
		}
	}
}

// Replied passes an answer on, unless it is a repeat.
func (c *Client) Replied(reply *wire.Reply) {
	i := slices.IndexFunc(c.calls, func(call *call) bool { return call.command.ID == reply.Command })
	if i < 0 {
		return
	}
	call := c.calls[i]
	c.calls = slices.Delete(c.calls, i, i+1)
	// The earlier master may have stored the write, and would merge it when it returns.
	if statusErr := reply.Answer.Err; statusErr != nil && call.sentElsewhere && statusErr.Code != cluster.NotStored && call.command.Get == "" {
		c.refuse(reply.Command, cluster.TimedOut, "the master changed during the call, which may still take effect; the new one says: "+statusErr.Reason)
		return
	}
	c.out.Emit(effect.Answer{Command: reply.Command, Answer: reply.Answer})
}

// Close ends every call, because the node is stopping.
func (c *Client) Close() {
	for _, call := range c.calls {
		c.refuse(call.command.ID, cluster.TimedOut, "the node stopped before the call was confirmed, though it may still take effect")
	}
	c.calls = nil
}

func (c *Client) refuse(id cluster.CommandID, code cluster.ErrorCode, reason string) {
	c.out.Emit(effect.Answer{Command: id, Answer: cluster.Answer{Err: &cluster.StatusError{Code: code, Reason: reason}}})
}
