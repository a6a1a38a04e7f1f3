package world

import (
	"slices"

	"exo/core/cluster"
	"exo/core/input"
)

// Cable plugs a Thunderbolt cable between two machines, or pulls it. Either way both have RDMA from
// then on, and a device for the other that is named after it.
func (w *World) Cable(a, b *Node, plugged bool) {
	w.tell(a.Name, "CABLE TO %s: %t", b.Name, plugged)
	for _, ends := range [][2]*Node{{a, b}, {b, a}} {
		near, far := ends[0], ends[1]
		port := cluster.RDMAPort{Device: "rdma_" + far.Name, Domain: near.Name + " to " + far.Name}
		if plugged {
			port.Peer = far.Name + " to " + near.Name
		}
		near.rdma = slices.DeleteFunc(slices.Clone(near.rdma), func(p cluster.RDMAPort) bool { return p.Device == port.Device })
		near.rdma = append(near.rdma, port)
		if near.Up() {
			near.process.feed(0, input.Profiled{Profile: near.profile()})
		}
	}
}

// cabled reports whether each of the runner's devices leads to the rank that it is meant for.
func (r *Runner) cabled() bool {
	for rank, device := range r.Assignment.Shards[r.Rank].Devices {
		far := r.node.world.byID[r.Assignment.Shards[rank].Node]
		leads := func(p cluster.RDMAPort) bool { return p.Device == device && slices.ContainsFunc(far.rdma, p.Reaches) }
		if rank != r.Rank && !slices.ContainsFunc(r.node.rdma, leads) {
			return false
		}
	}
	return true
}
