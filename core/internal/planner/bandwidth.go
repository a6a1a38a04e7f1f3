package planner

import "exo/core/internal/peers"

// bandwidth returns a member's status, or its fastest twin's. Readings of one kind of machine
// differ by what else ran meanwhile, and placement would turn that into stages of unlike lengths.
func (r Capacity) bandwidth(peer *peers.Peer) int64 {
	own := peer.Status.Bandwidth
	best, explicable := own, own+own/3 // Any more is taken for other memory, or more threads.
	for _, other := range r.Members {
		if theirs := other.Status.Bandwidth; theirs <= explicable && sameKind(peer, other) {
			best = max(best, theirs)
		}
	}
	return best
}

func sameKind(a, b *peers.Peer) bool {
	p, q := &a.Status.Profile, &b.Status.Profile
	return p.Chip != "" && p.Chip == q.Chip && p.Backend == q.Backend && p.Device == q.Device
}
