package access

import (
	"fmt"
	"slices"
	"time"

	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/input"
	"exo/core/internal/peers"
	"exo/core/mono"
)

// callLimit is long enough for a silent peer to time out.
const callLimit = 15 * time.Second

// A call has been applied locally, and is answered once the change is durable.
type call struct {
	id       cluster.CommandID
	deadline mono.Time
	// everywhere calls also wait until each linked node has the change.
	everywhere bool
	// A join also waits for its inviter to be in the session, so that the next command finds it there.
	inviter cluster.NodeID
	meetBy  mono.Time
}

// Accept decides a call.
func (g *Gate) Accept(now mono.Time, in input.Access) {
	var answer cluster.Answer
	var writes, everywhere bool
	var inviter cluster.NodeID
	switch op := in.Op.(type) {
	case input.Invite:
		g.invite(now, op.Code)
	case input.Guess:
		answer.Code, answer.Err = g.guess(now, op.Node)
	case input.Redeem:
		answer.Err, writes = g.redeem(now, op), true
	case input.MayJoin:
		answer.Err = g.mayJoin(op)
	case input.Joined:
		g.joined(op)
		writes, inviter = true, op.Inviter
	case input.RemoveMember:
		answer.Err, writes, everywhere = g.remove(op.Node), true, true
	case input.AddKey:
		answer.Err, writes, everywhere = g.addKey(op.Key), true, true
	case input.RevokeKey:
		answer.Err, writes, everywhere = g.revokeKey(op.Name), true, true
	case input.Acquire:
		answer.Err = g.acquire(op.Hash)
	case input.Release:
		g.count(op.Hash, -1)
	default:
		panic(fmt.Sprintf("access: no case for %T", op))
	}
	if writes && answer.Err == nil {
		g.calls = append(g.calls, call{in.ID, now.Add(callLimit), everywhere, inviter, now.Add(peers.SilenceLimit)})
	} else {
		g.out.Emit(effect.Answer{Command: in.ID, Answer: answer})
	}
}

func (g *Gate) remove(node cluster.NodeID) *cluster.StatusError {
	switch record, _ := g.records().Node(node); {
	case node == g.self.Node:
		return statusError(cluster.Invalid, "a node cannot remove itself: ask another member")
	case !record.Removed && !g.Admits(node):
		return statusError(cluster.NotFound, "node %.64q is not a member", node)
	}
	g.write(without(g.records(), g.self.Node, node))
	return nil
}

// answerCalls counts a change as durable once any node has stored it, since it would spread again from
// there.
func (g *Gate) answerCalls(now mono.Time) {
	if len(g.calls) == 0 {
		return
	}
	stored, spread := g.replica.AccessStored(), true
	for peer := range g.peers.Others() {
		agrees := peer.Heartbeat.Access == g.digest
		stored, spread = stored || (agrees && peer.Heartbeat.AccessStored), spread && agrees
	}
	g.calls = slices.DeleteFunc(g.calls, func(c call) bool {
		var answer cluster.Answer
		switch {
		case c.inviter != "" && !g.inSession(c.inviter) && !g.out.Due(now, c.meetBy):
			return false
		case stored && (spread || !c.everywhere):
		case !g.out.Due(now, c.deadline):
			return false
		case stored:
			answer.Err = statusError(cluster.TimedOut, "the change holds on this node, but another has not confirmed it within %s", callLimit)
		default:
			answer.Err = statusError(cluster.NotStored, "the change holds, but a restart would undo it, since no node can write its event log: %s", g.replica.DiskError())
		}
		g.out.Emit(effect.Answer{Command: c.id, Answer: answer})
		return true
	})
}

func (g *Gate) inSession(node cluster.NodeID) bool {
	_, member := g.replica.State.Member(node)
	_, linked := g.peers.Linked(node)
	return member && linked && g.replica.State.Session == g.peers.Self.Heartbeat.Election.Session
}

// Close ends every call, because the node is stopping.
func (g *Gate) Close() {
	for _, c := range g.calls {
		stopped := statusError(cluster.TimedOut, "the node stopped before the change was confirmed, though it may still hold")
		g.out.Emit(effect.Answer{Command: c.id, Answer: cluster.Answer{Err: stopped}})
	}
	g.calls = nil
}

func statusError(code cluster.ErrorCode, format string, args ...any) *cluster.StatusError {
	return &cluster.StatusError{Code: code, Reason: fmt.Sprintf(format, args...)}
}
