package core

import (
	"slices"

	"exo/core/cluster"
)

// BridgeLoops returns the groups of nodes whose Thunderbolt Bridges are cabled into a loop, around
// which broadcasts travel for ever. Two cables between two nodes make one, and a chain does not.
func (v View) BridgeLoops() (loops [][]cluster.NodeID) {
	nodes := slices.DeleteFunc(slices.Clone(v.Nodes), func(n NodeView) bool {
		return n.Status.Profile.Bridge == nil || !n.Status.Profile.Bridge.Enabled
	})
	for {
		deadEnd := slices.IndexFunc(nodes, func(n NodeView) bool { return cables(n, nodes) < 2 })
		if deadEnd < 0 {
			break
		}
		nodes = slices.Delete(nodes, deadEnd, deadEnd+1)
	}
	for len(nodes) > 0 {
		var group []NodeView
		var ids []cluster.NodeID
		for next := 0; next >= 0; next = slices.IndexFunc(nodes, func(n NodeView) bool { return cables(n, group) > 0 }) {
			group, ids = append(group, nodes[next]), append(ids, nodes[next].Node)
			nodes = slices.Delete(nodes, next, next+1)
		}
		slices.Sort(ids)
		loops = append(loops, ids)
	}
	slices.SortFunc(loops, slices.Compare)
	return loops
}

// cables counts a node's Thunderbolt ports that lead to any of the others.
func cables(from NodeView, others []NodeView) (count int) {
	for _, port := range from.Status.Profile.Thunderbolt {
		if slices.ContainsFunc(others, func(to NodeView) bool { return slices.ContainsFunc(to.Status.Profile.Thunderbolt, port.Reaches) }) {
			count++
		}
	}
	return count
}
