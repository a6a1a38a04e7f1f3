package planner

import (
	"fmt"
	"slices"

	"exo/core/cluster"
)

// choosePorts gives a shard the next free pair of its node's ports. Nodes that share a machine share
// an address, so a port is taken per address and not per node.
func (r Capacity) choosePorts(shard *cluster.Shard, taken []cluster.Shard) error {
	ports := r.member(shard.Node).Status.Profile.RunnerPorts
	pairs := (ports.Last - ports.First + 1) / 2
	for range pairs {
		*r.NextPort++
		port := ports.First + 2*int(*r.NextPort%uint64(pairs))
		clashes := func(other cluster.Shard) bool {
			return other.IP == shard.IP && other.RingPort <= port+1 && port <= other.PlanPort
		}
		if !slices.ContainsFunc(taken, clashes) {
			shard.RingPort, shard.PlanPort = port, port+1
			return nil
		}
	}
	return fmt.Errorf("the runner ports %d-%d of node %s are all in use; give it a wider --runner-ports",
		ports.First, ports.Last, shard.Node.Short())
}
