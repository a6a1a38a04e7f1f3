package manage

import (
	"fmt"
	"net/netip"

	"exo/core"
	"exo/core/cluster"
)

func topology(nodes []core.NodeView) object {
	ids, connections := []cluster.NodeID{}, object{}
	for _, node := range nodes {
		ids = append(ids, node.Node)
	}
	for _, node := range nodes {
		sinks := object{}
		for _, other := range nodes {
			if found := edges(node, other); len(found) > 0 {
				sinks[string(other.Node)] = found
			}
		}
		if len(sinks) > 0 {
			connections[string(node.Node)] = sinks
		}
	}
	return object{"nodes": ids, "connections": connections}
}

func edges(from, to core.NodeView) (found []object) {
	for _, link := range from.Status.Links {
		if addr, err := netip.ParseAddrPort(link.Addr); err == nil && link.Peer == to.Node {
			found = append(found, object{"sinkMultiaddr": multiaddr(addr)})
		}
	}
	for _, near := range from.Status.Profile.RDMA {
		for _, far := range to.Status.Profile.RDMA {
			if near.Reaches(far) {
				found = append(found, object{"sourceRdmaIface": near.Device, "sinkRdmaIface": far.Device})
			}
		}
	}
	return found
}

func multiaddr(addr netip.AddrPort) object {
	family := "ip6"
	if addr.Addr().Is4() {
		family = "ip4"
	}
	return object{
		"address":      fmt.Sprintf("/%s/%s/udp/%d", family, addr.Addr(), addr.Port()),
		"address_type": family, "ip_address": addr.Addr(), "port": addr.Port(),
	}
}
