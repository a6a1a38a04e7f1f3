package access

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/input"
	"exo/core/mono"
)

// The limits of an invitation.
const (
	InvitationLife = 10 * time.Minute
	MaxGuesses     = 5
)

// An invitation lives in one node's memory, so no partition or restart can let it be used twice.
type invitation struct {
	code     string
	expires  mono.Time
	guessers []cluster.NodeID
}

func (g *Gate) invite(now mono.Time, code string) {
	g.invitation = &invitation{code: code, expires: now.Add(InvitationLife)}
	g.out.Eventf(effect.EventAccess, "an invitation is open for %s", InvitationLife)
}

// guess counts a try before it is made. Otherwise a stranger could exceed the limit with concurrent tries.
func (g *Gate) guess(now mono.Time, node cluster.NodeID) (code string, _ *cluster.StatusError) {
	if why := g.closedTo(now, node); why != nil {
		return "", why
	}
	i := g.invitation
	if len(i.guessers) >= MaxGuesses {
		return "", statusError(cluster.Busy, "the code has been tried %d times", MaxGuesses)
	}
	i.guessers = append(i.guessers, node)
	g.out.Eventf(effect.EventAccess, "node %s tries a code (try %d of %d)", node.Short(), len(i.guessers), MaxGuesses)
	return i.code, nil
}

func (g *Gate) redeem(now mono.Time, op input.Redeem) *cluster.StatusError {
	if why := g.closedTo(now, op.Node); why != nil {
		return why
	}
	if op.Code != g.invitation.code || !slices.Contains(g.invitation.guessers, op.Node) {
		return statusError(cluster.NotFound, "the invitation has been replaced")
	}
	g.invitation = nil
	g.out.Eventf(effect.EventAccess, "node %s has used the invitation", op.Node.Short())
	g.write(cluster.Access{
		Nodes:    []cluster.NodeRecord{{Node: op.Node, Name: op.Name}},
		Pairings: []cluster.Pairing{{Inviter: g.self.Node, Joiner: op.Node}},
	})
	return nil
}

func (g *Gate) closedTo(now mono.Time, node cluster.NodeID) *cluster.StatusError {
	switch {
	case g.Verdict(node, cluster.Credentials{}) == cluster.Removed:
		return statusError(cluster.Forbidden, "node %s has been removed", node.Short())
	case g.invitation == nil || now >= g.invitation.expires:
		return statusError(cluster.NotFound, "no invitation is open")
	}
	return nil
}

// mayJoin keeps a laptop that joins a friend's cluster from merging its home cluster into it by accident.
func (g *Gate) mayJoin(op input.MayJoin) *cluster.StatusError {
	if g.Verdict(op.Inviter, cluster.Credentials{}) == cluster.Removed {
		return statusError(cluster.Forbidden, "the code is from node %s, which has been removed from this node's cluster", op.Inviter.Short())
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
	return statusError(cluster.Conflict, "this node is in a cluster with %s, and joining would make one cluster of both, with all their members and API keys",
		strings.Join(others, ", "))
}

func (g *Gate) joined(op input.Joined) {
	g.out.Eventf(effect.EventAccess, "joined the cluster of node %s", op.Inviter.Short())
	g.write(cluster.Access{
		Nodes:    []cluster.NodeRecord{{Node: op.Inviter, Name: op.Name}},
		Pairings: []cluster.Pairing{{Inviter: op.Inviter, Joiner: g.self.Node, Addr: op.Peer}},
	})
	g.out.Emit(effect.Dial{Peer: op.Inviter, Addr: op.Addr})
}
