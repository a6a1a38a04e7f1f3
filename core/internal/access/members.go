package access

import (
	"slices"

	"exo/core/cluster"
)

// Ground is why a node is a member. Its values appear in the API.
type Ground string

// The grounds.
const (
	Self       Ground = "self"
	Local      Ground = "local"       // It shares a computer with a member.
	Invitation Ground = "invitation"  // It gave a code to a member, or took one from it.
	ClusterKey Ground = "cluster_key" // It has a member's cluster key.
	Open       Ground = "open"        // It and this node both run with --open.
)

// A Member is a node that belongs to the cluster, whether or not it is running.
type Member struct {
	cluster.NodeRecord
	Ground Ground
}

var allGrounds = []Ground{Local, Invitation, ClusterKey, Open}

// reach returns the nodes to which a chain of the given grounds leads from self.
//
// No chain passes through a removed node. So any node that a stolen laptop invites is shut out with it,
// even if a member admitted that node before hearing of the removal.
func reach(a cluster.Access, self cluster.NodeID, grounds ...Ground) map[cluster.NodeID]Ground {
	type step struct {
		to     cluster.NodeID
		ground Ground
	}
	paired := map[cluster.NodeID][]step{}
	for _, p := range a.Pairings {
		if ground, holds := groundOf(a, p); holds {
			paired[p.Inviter] = append(paired[p.Inviter], step{p.Joiner, ground})
			paired[p.Joiner] = append(paired[p.Joiner], step{p.Inviter, ground})
		}
	}
	var open []step
	holders := map[string][]step{}
	for _, node := range a.Nodes {
		if node.ClusterKey != "" {
			holders[node.ClusterKey] = append(holders[node.ClusterKey], step{node.Node, ClusterKey})
		} else if node.Open {
			open = append(open, step{node.Node, Open})
		}
	}

	found, queue := map[cluster.NodeID]Ground{self: Self}, []cluster.NodeID{self}
	for i := 0; i < len(queue); i++ {
		node, _ := a.Node(queue[i])
		steps := slices.Concat(paired[queue[i]], holders[node.ClusterKey])
		delete(holders, node.ClusterKey)
		if node.Node == self && node.Open { // Another node's --open does not open this one.
			steps = append(steps, open...)
		}
		for _, s := range steps {
			if next, _ := a.Node(s.to); found[s.to] == "" && !next.Removed && slices.Contains(grounds, s.ground) {
				found[s.to], queue = s.ground, append(queue, s.to)
			}
		}
	}
	return found
}

// groundOf returns a pairing's ground, and whether it counts. Sharing a computer does not count once either
// node has a cluster key.
func groundOf(a cluster.Access, p cluster.Pairing) (_ Ground, holds bool) {
	if !p.Local {
		return Invitation, true
	}
	inviter, _ := a.Node(p.Inviter)
	joiner, _ := a.Node(p.Joiner)
	return Local, inviter.ClusterKey == "" && joiner.ClusterKey == ""
}

// without returns the records after self has removed a node. Self vouches for the known members and keys
// that depended on that node, except for other nodes on the same computer as it.
func without(a cluster.Access, self, node cluster.NodeID) cluster.Access {
	before, keys := reach(a, self, Local, Invitation, ClusterKey), validKeys(a, reach(a, self, allGrounds...))
	beside := reach(a, node, Local)
	a = merge(a, cluster.Access{Nodes: []cluster.NodeRecord{{Node: node, Removed: true}}})

	after := reach(a, self, Local, Invitation, ClusterKey)
	for _, other := range a.Nodes {
		if before[other.Node] != "" && after[other.Node] == "" && beside[other.Node] == "" {
			a = merge(a, cluster.Access{Pairings: []cluster.Pairing{{Inviter: self, Joiner: other.Node}}})
			after = reach(a, self, Local, Invitation, ClusterKey)
		}
	}
	after = reach(a, self, allGrounds...) // Keys issued by an open node must still lapse when --open is turned off.
	keys = slices.DeleteFunc(keys, func(key cluster.APIKey) bool { return issuedBy(key, after) })
	for i := range keys {
		keys[i].Issuers = []cluster.NodeID{self}
	}
	return merge(a, cluster.Access{Keys: keys})
}
