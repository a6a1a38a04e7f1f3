package transport

import (
	"cmp"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"exo/core/cluster"
)

// A Neighbour is a node that has recently announced itself or connected. All fields but Addr are
// self-reported.
type Neighbour struct {
	Node          cluster.NodeID
	Name, Release string
	Addr          netip.AddrPort

	verdict cluster.Verdict
	seenAt  time.Time
}

const (
	maxNeighbours = 256
	// neighbourTTL is several times the pause between announcements, and between dials.
	neighbourTTL = 10 * time.Second
)

type neighbourList struct {
	log *slog.Logger

	mu     sync.Mutex
	byAddr map[netip.AddrPort]Neighbour
}

func newNeighbourList(log *slog.Logger) *neighbourList {
	return &neighbourList{log: log, byAddr: map[netip.AddrPort]Neighbour{}}
}

// observe records a node and the admission verdict on it, and reports whether it is new.
func (l *neighbourList) observe(now time.Time, peer hello, addr netip.AddrPort, verdict cluster.Verdict) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.expire(now)
	if _, replaces := l.byAddr[addr]; !replaces && len(l.byAddr) >= maxNeighbours {
		return false
	}
	isNew := true
	for at, other := range l.byAddr {
		if other.Node == peer.node() {
			other.verdict, isNew = verdict, false
			l.byAddr[at] = other
		}
	}
	// A new id at a known address does not count as new, or one host could flood the log.
	_, reused := l.byAddr[addr]
	l.byAddr[addr] = Neighbour{peer.node(), peer.name(), peer.release(), addr, verdict, now}
	if isNew = isNew && !reused; isNew && verdict == cluster.Stranger {
		l.log.Info(`a node is nearby, but not in this cluster; to join them, run "exo invite" on one and "exo join CODE" on the other`,
			"name", peer.name(), "addr", addr)
	}
	return isNew
}

func (l *neighbourList) current(now time.Time) []Neighbour {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.expire(now)
	return slices.SortedFunc(maps.Values(l.byAddr), func(a, b Neighbour) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Node, b.Node), a.Addr.Compare(b.Addr))
	})
}

func (l *neighbourList) expire(now time.Time) {
	maps.DeleteFunc(l.byAddr, func(_ netip.AddrPort, n Neighbour) bool { return now.Sub(n.seenAt) > neighbourTTL })
}

// Nearby lists the non-members that this node could invite or join, each once, sorted by name.
func (m *Mesh) Nearby() []Neighbour {
	strangers := slices.DeleteFunc(m.neighbours.current(time.Now()), func(n Neighbour) bool { return n.verdict != cluster.Stranger })
	return slices.CompactFunc(strangers, func(a, b Neighbour) bool { return a.Node == b.Node })
}
