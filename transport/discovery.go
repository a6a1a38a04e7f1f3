package transport

import (
	"net/netip"
	"time"

	"exo/core/cluster"
)

const (
	announceEvery = time.Second
	// Listing interfaces costs more than all else that an idle mesh does.
	refreshEvery = 3 * time.Second
)

// discover announces this node and handles others' announcements, until the mesh closes.
func (m *Mesh) discover() {
	group, err := openGroup(m.config.Bind, m.config.DiscoveryPort, m.config.Log)
	if err != nil {
		m.config.Log.Warn("discovery is off, so peers must be named with --peer", "error", err)
		return
	}
	defer group.close()
	group.refresh()

	newcomer := make(chan struct{}, 1)
	m.tasks.Go(func() {
		group.listen(func(data []byte, from netip.Addr) {
			if m.onAnnouncement(data, from) {
				select {
				case newcomer <- struct{}{}:
				default:
				}
			}
		})
	})
	announcement, refreshed := m.self.encode(), time.Now()
	for open := true; open; open = m.pause(announceEvery, newcomer) {
		if time.Since(refreshed) >= refreshEvery {
			group.refresh()
			refreshed = time.Now()
		}
		group.send(announcement)
	}
}

// onAnnouncement handles an announcement, and reports whether it came from a new node. Announcements are
// unauthenticated: they only say where to dial, and the handshake verifies who is there.
func (m *Mesh) onAnnouncement(data []byte, from netip.Addr) bool {
	peer, err := decodeHello(data)
	if err != nil || m.self.isSelf(peer) || !m.self.sameCluster(peer) {
		return false
	}
	addr := netip.AddrPortFrom(from, peer.Port)
	if reason := m.self.incompatibility(peer); reason != "" {
		m.problems.report(time.Now(), (&rejectedError{peer, reason}).at(addr.String()))
		return false
	}
	if l := m.linkTo(peer.node()); l != nil && l.peer.Process == peer.Process {
		m.neighbours.observe(time.Now(), peer, addr, cluster.Admitted)
		return false
	}
	// Only a connection shows whether two cluster keys are the same.
	verdict := m.config.Gate.Verdict(peer.node(), m.credentials(peer, from, m.self.Flags&peer.Flags&hasKey != 0))
	if verdict == cluster.Admitted {
		return m.queueDial(peer.node(), addr)
	}
	if verdict == cluster.Stranger && m.self.Flags&hasKey != 0 {
		m.problems.report(time.Now(), (&rejectedError{peer, lacksKey}).at(addr.String()))
	}
	return m.neighbours.observe(time.Now(), peer, addr, verdict)
}
