package transfer

import (
	"testing"

	"exo/core/cluster"
	"exo/core/input"
	"exo/core/internal/outbox"
	"exo/core/internal/peers"
)

func TestAPullEndsIfItsFolderNeverShowsOnTheInventory(t *testing.T) {
	self := cluster.Member{Node: "a"}
	out := outbox.New(self.Node)
	files := New(peers.NewTable(self, out), out)
	reconcile := func() { files.Reconcile(0, cluster.State{}, func(cluster.ModelID) bool { return false }) }
	files.Scanned(input.Scanned{})
	files.Pull(input.Pull{Pull: "pull", Card: cluster.Card{Model: "org/TINY"}})
	reconcile()
	files.Listed(0, input.Listed{Fetch: files.lastFetch, Dir: "org--TINY"})
	reconcile()
	files.Fetched(input.Fetched{Fetch: files.lastFetch})
	if reconcile(); len(files.pulls) > 0 || len(files.fetches) > 0 {
		t.Fatalf("%d pulls and %d fetches go on", len(files.pulls), len(files.fetches))
	}
}
