package placement

import (
	"errors"
	"fmt"
	"slices"

	"exo/core/cluster"
)

// maxRDMARanks is the largest mesh that JACCL forms.
const maxRDMARanks = 8

// device returns the RDMA device of n that is cabled to other, or nothing.
func (n Node) device(other Node) string {
	for _, near := range n.RDMA {
		if slices.ContainsFunc(other.RDMA, near.Reaches) {
			return near.Device
		}
	}
	return ""
}

// cable sets each rank's RDMA devices, and the address at which it reaches rank 0.
func cable(shards []cluster.Shard, ranks []Node) {
	// Rank 0 can listen on one address only if all the others know it by the same.
	shards[0].Coordinator = shards[0].IP
	for r, node := range ranks {
		shards[r].Devices = make([]string, len(ranks))
		for to, other := range ranks {
			if to != r {
				shards[r].Devices[to] = node.device(other)
			}
		}
		if r > 0 {
			if shards[r].Coordinator = node.Reaches[ranks[0].Node].IP; shards[r].Coordinator != shards[0].IP {
				shards[0].Coordinator = "0.0.0.0"
			}
		}
	}
}

// withRDMA returns the nodes that have it, and an error if they are fewer than minNodes.
func withRDMA(nodes []Node, minNodes int) ([]Node, error) {
	const how = "JACCL needs Macs with Thunderbolt 5, macOS 26.2 or later, and `rdma_ctl enable` run in Recovery"
	able := slices.DeleteFunc(slices.Clone(nodes), func(node Node) bool { return len(node.RDMA) == 0 })
	switch {
	case len(able) == 0:
		return nil, errors.New("no node has RDMA: " + how)
	case minNodes > maxRDMARanks:
		return nil, fmt.Errorf("%d nodes were asked for, and JACCL joins at most %d", minNodes, maxRDMARanks)
	case minNodes > len(able):
		return nil, fmt.Errorf("%d nodes were asked for, and RDMA is on in %d of %d: %s", minNodes, len(able), len(nodes), how)
	}
	return able, nil
}

// missingCable names two nodes that have no cable between them, if there are any.
func missingCable(nodes []Node) string {
	for i, node := range nodes {
		for _, other := range nodes[:i] {
			if node.device(other) == "" || other.device(node) == "" {
				return fmt.Sprintf("no Thunderbolt cable joins %s and %s", other.label(), node.label())
			}
		}
	}
	return ""
}
