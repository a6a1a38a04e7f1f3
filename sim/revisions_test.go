package sim

import (
	"testing"
	"time"

	"exo/core/cluster"
	"exo/sim/internal/world"
)

// In all of these, the world checks that a runner starts on its own card's files, and that they stay.

func version(revision, stamp string) cluster.Card {
	card := world.Model("changing", 6*world.GiB)
	card.Revision, card.Stamp = revision, stamp
	return card
}

func TestARankDoesNotTakeTheFilesOfAPullOfAnotherCommit(t *testing.T) {
	w := world.New(t, 1)
	a, older, newer := w.Cluster("a")[0], version("older", ""), version("newer", "")
	pull := a.Pull(older)
	w.RunUntil("the pull is under way", func() bool { return a.Stored(older) > 0 })
	a.Serve(newer, 1)
	if pull.WantDone(); a.Downloaded(newer) >= 2*newer.Bytes {
		t.Fatal("the rank waited for files that it had no use for")
	}
}

func TestARankDoesNotTakeItsLayersFromAStuckPullOfAnotherCommit(t *testing.T) {
	w := world.New(t, 1)
	a, older := w.Cluster("a", "b", "c")[0], version("older", "")
	a.Pull(older)
	w.RunUntil("a has the first two thirds", func() bool { return a.Stored(older) > older.Bytes*3/4 })
	a.FailDownloads("503")
	w.After(10*time.Second, func() { a.FailDownloads("") })
	if w.Run(time.Second); a.Fetches() != 1 {
		t.Fatal("the pull is not stuck")
	}
	a.Serve(version("newer", ""), 3)
}

func TestAPullOfAnotherCommitCompletesARanksFolder(t *testing.T) {
	w := world.New(t, 1)
	a, older := w.Cluster("a", "b")[0], version("older", "")
	a.Serve(older, 2)
	a.NodeCommand(a, cluster.StartDownload, version("newer", "")).WantDone()
	w.RunUntil("a has the whole model", func() bool { return a.View().Nodes[0].Status.Inventory.Holds(older.Model) })
	if card, _ := a.View().StoredCard(older.Model); card.Revision != older.Revision {
		t.Fatalf("a has %+v", card)
	}
}

func TestTwoCommitsOfAModelShareNoNode(t *testing.T) {
	w := world.New(t, 1)
	a := w.Cluster("a", "b")[0]
	a.Serve(version("older", ""), 1)
	a.Serve(version("newer", ""), 1)
	refused := a.Place(version("newest", ""), 1)
	w.RunUntil("the third is answered", func() bool { return refused.Answer != nil })
	if refused.Answer.Err == nil {
		t.Fatal("a third commit was placed on two nodes that run others")
	}
	wantContains(t, refused.Answer.Err.Reason, "other weights under the same id")
}

func TestASplitDoesNotMixPlainFoldersOfOneName(t *testing.T) {
	w := world.New(t, 1)
	a, b, c, mine := w.Add("a"), w.Add("b"), w.Add("c"), version("", "mine")
	a.AddModel(version("", "theirs"))
	b.AddModel(mine)
	a.Offline, b.Offline, c.Offline = true, true, true
	w.StartAll()
	b.Serve(mine, 3)
	w.WantWhole(time.Second, chats(c, mine, 1, 5)...)
}
