package node

import (
	"context"

	"exo/core/input"
	"exo/http/overview"
	"exo/transport"
)

// Nearby lists the discovered nodes that are not members.
func (n *Node) Nearby() (nearby []overview.Neighbour) {
	for _, n := range n.mesh.Nearby() {
		nearby = append(nearby, neighbour(n))
	}
	return nearby
}

func neighbour(n transport.Neighbour) overview.Neighbour {
	return overview.Neighbour{ID: n.Node, Name: n.Name, Release: n.Release, Addr: n.Addr.String()}
}

// Invite opens an invitation, and returns its code.
func (n *Node) Invite(ctx context.Context) (string, error) {
	code := transport.NewCode(n.View().Self)
	_, err := n.Ask(ctx, input.Invite{Code: string(code)})
	return code.String(), err
}

// Join pairs with the node that issued a code, found by discovery or at one of the peers.
func (n *Node) Join(ctx context.Context, text string, peers []string, merge bool) (overview.Neighbour, error) {
	code, err := transport.ParseCode(text)
	if err != nil {
		return overview.Neighbour{}, err
	}
	inviter, err := n.mesh.Join(ctx, code, peers, merge)
	return neighbour(inviter), err
}
