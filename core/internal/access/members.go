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
// No chain passes through a removed node. So whomever a lost laptop lets in is shut out with it,
// even if the two meet a member that has yet to hear of the removal.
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

// groundOf also reports whether a pairing holds. A cluster key shuts out the rest of a computer too.
func groundOf(a cluster.Access, p cluster.Pairing) (_ Ground, holds bool) {
	if !p.Local {
		return Invitation, true
	}
	inviter, _ := a.Node(p.Inviter)
	joiner, _ := a.Node(p.Joiner)
	return Local, inviter.ClusterKey == "" && joiner.ClusterKey == ""
}

// without returns the records after self has removed a node. Self takes over the members and the
// keys that it knows of and that depended on that node, except for the other nodes on its computer.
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
	after = reach(a, self, allGrounds...) // An open node's keys must still end with --open.
	keys = slices.DeleteFunc(keys, func(key cluster.APIKey) bool { return issuedBy(key, after) })
	for i := range keys {
		keys[i].Issuers = []cluster.NodeID{self}
	}
	return merge(a, cluster.Access{Keys: keys})
}
