package search

import (
	"slices"
	"time"

	"exo/core/cluster"
	"exo/sim/internal/world"
)

// wantEachByteOnce has every node of the healed cluster download a new model at about the same time, while
// some also need a part of it for a rank. A fault may legitimately cause a second download, so only this
// part of a run bounds the hub's traffic.
func (r *run) wantEachByteOnce() {
	r.t.Helper()
	card, nodes := world.Model("fresh", 3*world.GiB), r.Nodes()
	card.Revision = "commit"
	spread := pick(r, []time.Duration{time.Millisecond, 400 * time.Millisecond, 2 * time.Second})
	pick(r, nodes).Place(card, 1+r.Random().IntN(2))
	for _, n := range nodes {
		r.After(time.Duration(r.Random().Int64N(int64(spread))), func() { pick(r, nodes).NodeCommand(n, cluster.StartDownload, card) })
	}
	r.RunUntil("every node has the new model", func() bool {
		return !slices.ContainsFunc(nodes, func(n *world.Node) bool { return n.Stored(card) < card.Bytes })
	})
	var sent int64
	for _, n := range nodes {
		sent += n.Downloaded(card)
	}
	if sent != card.Bytes {
		r.t.Fatalf("the hub sent %d bytes of a model of %d; twice: %v", sent, card.Bytes, r.SentTwice())
	}
	r.tally.Rivals = len(nodes)
}
