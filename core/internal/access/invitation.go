package access

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"exo/core/effect"
	"exo/core/input"
	"exo/core/mono"
	"exo/core/wire"
)

// The limits of an invitation.
const (
	InvitationLife = 10 * time.Minute
	MaxGuesses     = 5
)

// An invitation is known to one node and stored nowhere, so no split or restart can let it be used twice.
type invitation struct {
	code     string
	expires  mono.Time
	guessers []wire.NodeID
}

func (g *Gate) invite(now mono.Time, code string) {
	g.invitation = &invitation{code: code, expires: now.Add(InvitationLife)}
	g.out.Note(effect.NoteAccess, "an invitation is open for %s", InvitationLife)
}

// guess counts a try before it is made, or a stranger could make many at once.
func (g *Gate) guess(now mono.Time, node wire.NodeID) (code string, _ *wire.Refusal) {
	if why := g.closedTo(now, node); why != nil {
		return "", why
	}
	i := g.invitation
	if len(i.guessers) >= MaxGuesses {
		return "", refusal(wire.Busy, "the code has been tried %d times", MaxGuesses)
	}
	i.guessers = append(i.guessers, node)
	g.out.Note(effect.NoteAccess, "node %s tries a code (try %d of %d)", node.Short(), len(i.guessers), MaxGuesses)
	return i.code, nil
}

func (g *Gate) redeem(now mono.Time, op input.Redeem) *wire.Refusal {
	if why := g.closedTo(now, op.Node); why != nil {
		return why
	}
	if op.Code != g.invitation.code || !slices.Contains(g.invitation.guessers, op.Node) {
		return refusal(wire.NotFound, "the invitation has been replaced")
	}
	g.invitation = nil
	g.out.Note(effect.NoteAccess, "node %s has used the invitation", op.Node.Short())
	g.write(wire.Access{
		Nodes:    []wire.NodeRecord{{Node: op.Node, Name: op.Name}},
		Pairings: []wire.Pairing{{Inviter: g.self.Node, Joiner: op.Node}},
	})
	return nil
}

func (g *Gate) closedTo(now mono.Time, node wire.NodeID) *wire.Refusal {
	switch {
	case g.Verdict(node, wire.Credentials{}) == wire.Removed:
		return refusal(wire.Forbidden, "node %s has been removed", node.Short())
	case g.invitation == nil || now >= g.invitation.expires:
		return refusal(wire.NotFound, "no invitation is open")
	}
	return nil
}

// mayJoin keeps a laptop that joins a friend's cluster from bringing its home's along unasked.
func (g *Gate) mayJoin(op input.MayJoin) *wire.Refusal {
	if g.Verdict(op.Inviter, wire.Credentials{}) == wire.Removed {
		return refusal(wire.Forbidden, "the code is from node %s, which has been removed from this node's cluster", op.Inviter.Short())
	}
	beside := reach(g.records(), g.self.Node, Local)
	var others []string
	for _, member := range g.members {
		if beside[member.Node] == "" {
			others = append(others, cmp.Or(member.Name, member.Node.Short()))
		}
	}
	if op.Merge || g.grounds[op.Inviter] != "" || len(others) == 0 {
		return nil
	}
	return refusal(wire.Conflict, "this node is in a cluster with %s, and joining would make one cluster of both, with all their members and API keys",
		strings.Join(others, ", "))
}

func (g *Gate) joined(op input.Joined) {
	g.out.Note(effect.NoteAccess, "joined the cluster of node %s", op.Inviter.Short())
	g.write(wire.Access{
		Nodes:    []wire.NodeRecord{{Node: op.Inviter, Name: op.Name}},
		Pairings: []wire.Pairing{{Inviter: op.Inviter, Joiner: g.self.Node, Addr: op.Peer}},
	})
	g.out.Emit(effect.Dial{Peer: op.Inviter, Addr: op.Addr})
}
