package transfer

import (
	"testing"

	"exo/core/input"
	"exo/core/internal/outbox"
	"exo/core/internal/peers"
	"exo/core/wire"
)

func TestAPullEndsIfItsFolderNeverShowsOnTheShelf(t *testing.T) {
	self := wire.Member{Node: "a"}
	out := outbox.New(self)
	files := New(peers.NewTable(self, out), out)
	review := func() { files.Review(0, wire.State{}, func(wire.ModelID) bool { return false }) }
	files.Scanned(input.Scanned{})
	files.Pull(input.Pull{Pull: "pull", Card: wire.Card{Model: "org/TINY"}})
	review()
	files.Listed(0, input.Listed{Fetch: files.lastFetch, Dir: "org--TINY"})
	review()
	files.Fetched(input.Fetched{Fetch: files.lastFetch})
	if review(); len(files.pulls) > 0 || len(files.fetches) > 0 {
		t.Fatalf("%d pulls and %d fetches go on", len(files.pulls), len(files.fetches))
	}
}
