package access

import (
	"fmt"
	"slices"
	"time"

	"exo/core/effect"
	"exo/core/input"
	"exo/core/internal/peers"
	"exo/core/mono"
	"exo/core/wire"
)

// callLimit covers waiting out a peer that has fallen silent.
const callLimit = 15 * time.Second

// A call has taken effect here, and is answered when that will last.
type call struct {
	id       wire.CommandID
	deadline mono.Time
	// everywhere calls also wait until each linked node has the change.
	everywhere bool
	// A join also waits for its inviter to be in the session, so that the next command finds it there.
	inviter wire.NodeID
	meetBy  mono.Time
}

// Accept decides a call.
func (g *Gate) Accept(now mono.Time, in input.Access) {
	var answer wire.Answer
	var writes, everywhere bool
	var inviter wire.NodeID
	switch op := in.Op.(type) {
	case input.Invite:
		g.invite(now, op.Code)
	case input.Guess:
		answer.Code, answer.Refusal = g.guess(now, op.Node)
	case input.Redeem:
		answer.Refusal, writes = g.redeem(now, op), true
	case input.MayJoin:
		answer.Refusal = g.mayJoin(op)
	case input.Joined:
		g.joined(op)
		writes, inviter = true, op.Inviter
	case input.RemoveMember:
		answer.Refusal, writes, everywhere = g.remove(op.Node), true, true
	case input.AddKey:
		answer.Refusal, writes, everywhere = g.addKey(op.Key), true, true
	case input.RevokeKey:
		answer.Refusal, writes, everywhere = g.revokeKey(op.Name), true, true
	case input.Acquire:
		answer.Refusal = g.acquire(op.Hash)
	case input.Release:
		g.count(op.Hash, -1)
	default:
		panic(fmt.Sprintf("access: no case for %T", op))
	}
	if writes && answer.Refusal == nil {
		g.calls = append(g.calls, call{in.ID, now.Add(callLimit), everywhere, inviter, now.Add(peers.SilenceLimit)})
	} else {
		g.out.Emit(effect.Answer{Command: in.ID, Answer: answer})
	}
}

func (g *Gate) remove(node wire.NodeID) *wire.Refusal {
	switch record, _ := g.records().Node(node); {
	case node == g.self.Node:
		return refusal(wire.Invalid, "a node cannot remove itself: ask another member")
	case !record.Removed && !g.Admits(node):
		return refusal(wire.NotFound, "node %.64q is not a member", node)
	}
	g.write(without(g.records(), g.self.Node, node))
	return nil
}

// answerCalls wants the records on some node's disk, from where they would spread again.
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
		var answer wire.Answer
		switch {
		case c.inviter != "" && !g.inSession(c.inviter) && !g.out.Due(now, c.meetBy):
			return false
		case stored && (spread || !c.everywhere):
		case !g.out.Due(now, c.deadline):
			return false
		case stored:
			answer.Refusal = refusal(wire.TimedOut, "the change holds on this node, but another has not confirmed it within %s", callLimit)
		default:
			answer.Refusal = refusal(wire.NotStored, "the change holds, but a restart would undo it, since no node can write its event log: %s", g.replica.DiskError())
		}
		g.out.Emit(effect.Answer{Command: c.id, Answer: answer})
		return true
	})
}

func (g *Gate) inSession(node wire.NodeID) bool {
	_, member := g.replica.State.Member(node)
	_, linked := g.peers.Linked(node)
	return member && linked && g.replica.State.Session == g.peers.Self.Heartbeat.Standing.Session
}

// Close ends every call, because the node is stopping.
func (g *Gate) Close() {
	for _, c := range g.calls {
		stopped := refusal(wire.TimedOut, "the node stopped before the change was confirmed, though it may still hold")
		g.out.Emit(effect.Answer{Command: c.id, Answer: wire.Answer{Refusal: stopped}})
	}
	g.calls = nil
}

func refusal(code wire.RefusalCode, format string, args ...any) *wire.Refusal {
	return &wire.Refusal{Code: code, Reason: fmt.Sprintf(format, args...)}
}
