package peers

import (
	"maps"
	"net/netip"
	"slices"

	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/internal/outbox"
)

// A Mesh is the set of open connections. Nothing is relayed, so a node dials its peers' peers to form a
// full mesh.
type Mesh struct {
	table     *Table
	addrs     map[cluster.NodeID]string
	connected []cluster.NodeID // the keys of addrs, sorted
}

// NewMesh returns a mesh with no connections.
func NewMesh(table *Table) *Mesh { return &Mesh{table: table, addrs: map[cluster.NodeID]string{}} }

// Connected returns the nodes that messages can be sent to, in order of id.
func (m *Mesh) Connected() []cluster.NodeID { return m.connected }

// Addr returns the "ip:port" of a node's connection, or nothing.
func (m *Mesh) Addr(node cluster.NodeID) string { return m.addrs[node] }

// Connect records a connection.
func (m *Mesh) Connect(node cluster.NodeID, addr string) {
	m.addrs[node] = addr
	m.changed()
}

// Disconnect records the end of a connection.
func (m *Mesh) Disconnect(node cluster.NodeID) {
	delete(m.addrs, node)
	m.changed()
}

func (m *Mesh) changed() {
	m.connected = slices.Sorted(maps.Keys(m.addrs))
	m.table.out.StatusChanged(outbox.AtOnce)
}

// Links lists the linked peers for this node's status.
func (m *Mesh) Links(fastest func(cluster.NodeID) *cluster.Path) []cluster.Link {
	var links []cluster.Link
	for peer := range m.table.Others() {
		if addr, ok := m.addrs[peer.Node]; ok {
			links = append(links, cluster.Link{Peer: peer.Node, Addr: addr, Fastest: fastest(peer.Node)})
		}
	}
	return links
}

// DialPeersOf dials the nodes that a peer is linked to and this node is not.
func (m *Mesh) DialPeersOf(peer *Peer) {
	for _, link := range peer.Status.Links {
		if _, connected := m.addrs[link.Peer]; connected || link.Peer == m.table.Self.Node {
			continue
		}
		// A loopback address means the same to both only if they share a machine.
		if !isLoopback(link.Addr) || isLoopback(m.addrs[peer.Node]) {
			m.table.out.Emit(effect.Dial{Peer: link.Peer, Addr: link.Addr})
		}
	}
}

func isLoopback(addr string) bool {
	parsed, err := netip.ParseAddrPort(addr)
	return err == nil && parsed.Addr().IsLoopback()
}
