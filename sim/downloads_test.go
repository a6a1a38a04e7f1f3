package sim

import (
	"fmt"
	"testing"
	"time"

	"exo/core/effect"
	"exo/core/wire"
	"exo/sim/internal/world"
)

var weighty = func() wire.Card {
	card := world.Model("weighty", 12*world.GiB)
	card.Revision = "commit"
	return card
}()

func wantFromHub(t *testing.T, w *world.World, want int64) {
	t.Helper()
	var got int64
	for _, n := range w.Nodes() {
		got += n.Downloaded(weighty)
	}
	if got != want {
		t.Fatalf("the hub sent %d bytes, not %d; twice: %v", got, want, w.SentTwice())
	}
}

func awaitCopy(w *world.World, nodes ...*world.Node) {
	for _, n := range nodes {
		w.RunUntil(n.Name+" has the model", func() bool { return n.View().Nodes[0].Reading.Shelf.Holds(weighty.Model) })
	}
}

func TestNodesThatStartTogetherFetchEachByteOnce(t *testing.T) {
	for seed := range uint64(10) {
		w := world.New(t, seed)
		nodes := w.Cluster("a", "b", "c", "d")
		for _, n := range nodes {
			n.Order(n, wire.StartDownload, weighty)
		}
		awaitCopy(w, nodes...)
		wantFromHub(t, w, weighty.Bytes)
	}
}

func TestAPipelineFetchesItsLayersAndLoadsAgainWithoutTheHub(t *testing.T) {
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b", "c")
	id := nodes[0].Serve(weighty, 3)
	for _, n := range nodes {
		if n.Stored(weighty) > weighty.Bytes*2/3 {
			t.Fatalf("%s holds %d bytes", n.Name, n.Stored(weighty))
		}
		n.FailDownloads("404")
	}
	nodes[0].Delete(id).WantDone()
	w.Settle()
	if listed := nodes[0].View().Models(); len(listed) != 1 {
		t.Fatalf("the cluster lists %+v", listed)
	}

	w.WantWhole(time.Minute, chats(nodes[1], weighty, 1, 5)...)
	wantFromHub(t, w, weighty.Bytes)
	for _, n := range nodes {
		if n.Downloaded(weighty)+n.Copied(weighty) != n.Stored(weighty) {
			t.Fatalf("%s fetched more than the difference", n.Name)
		}
	}
}

func TestACopyOutlivesItsSource(t *testing.T) {
	for name, fault := range map[string]func(*world.Node){
		"crash": (*world.Node).Crash, "stall": func(n *world.Node) { n.Stalling = true }, "corrupt": func(n *world.Node) { n.Corrupting = true },
	} {
		for _, spare := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " with a spare: ", spare), func(t *testing.T) {
				w := world.New(t, 1)
				a, b, c := w.Add("a"), w.Add("b"), w.Add("c")
				if a.Shelve(weighty); spare {
					b.Shelve(weighty)
				}
				w.StartAll()
				c.Order(c, wire.StartDownload, weighty).WantDone()
				w.Run(300 * time.Millisecond)
				fault(a)
				awaitCopy(w, c)
				if w.WantNoted(effect.NoteTransfer, ""); (c.Downloaded(weighty) == 0) != spare {
					t.Fatalf("c took %d bytes from the hub", c.Downloaded(weighty))
				}
			})
		}
	}
}

func TestAPeerTakesOverTheClaimsOfALostNode(t *testing.T) {
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b")
	nodes[0].Order(nodes[0], wire.StartDownload, weighty).WantDone()
	nodes[0].Order(nodes[1], wire.StartDownload, weighty).WantDone()
	w.Run(time.Second)
	nodes[0].Crash()
	awaitCopy(w, nodes[1])
}

func TestOfflineNodesCopyAndClosedOnesDoNot(t *testing.T) {
	w := world.New(t, 1)
	a, b, c := w.Add("a"), w.Add("b"), w.Add("c")
	a.Offline, b.Offline, c.NoDownloads = true, true, true
	a.Shelve(weighty)
	w.StartAll()
	a.Order(b, wire.StartDownload, weighty).WantDone()
	awaitCopy(w, b)
	wantContains(t, a.Order(c, wire.StartDownload, weighty).Want(wire.Conflict).Refusal.Reason, "--no-downloads")
	a.Order(b, wire.StartDownload, tiny).Want(wire.Unavailable)
}

func TestAShortOutageOfTheHubFailsNoGeneration(t *testing.T) {
	w := world.New(t, 1)
	a := w.Cluster("a")[0]
	a.FailDownloads("503")
	w.After(40*time.Second, func() { a.FailDownloads("") })
	a.Serve(weighty, 1)
	w.WantNotNoted(effect.NoteVerdict)

	a.FailDownloads("503")
	wantContains(t, a.Pull(tiny).Want(wire.Unavailable).Refusal.Reason, "503")
}

func TestAPullGoesToANodeThatCanRunTheModel(t *testing.T) {
	w := world.New(t, 1)
	a, b := w.Add("a"), w.Add("b")
	a.NoWorker, b.NoRoom = true, true
	w.StartAll()
	wantContains(t, a.Pull(weighty).Want(wire.Unavailable).Refusal.Reason, "no room")
	b.NoRoom = false
	if a.Pull(weighty).WantDone(); a.Stored(weighty) > 0 || b.Stored(weighty) != weighty.Bytes {
		t.Fatalf("a has %d bytes and b %d", a.Stored(weighty), b.Stored(weighty))
	}
}

func TestOrdersAnswerWithTheirOutcome(t *testing.T) {
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b")
	a, b := nodes[0], nodes[1]
	b.ShelveReadOnly(tiny)
	wantContains(t, a.Order(b, wire.DeleteFiles, tiny).Want(wire.Conflict).Refusal.Reason, "read-only")
	a.Order(b, wire.CancelDownload, weighty).Want(wire.NotFound)

	a.Order(b, wire.StartDownload, weighty).WantDone()
	w.Run(time.Second)
	a.Order(b, wire.CancelDownload, weighty).WantDone()
	if part, _ := b.View().Nodes[0].Reading.Shelf.Part(weighty.Model); part.Bytes == 0 || b.Fetches() > 0 {
		t.Fatalf("b has %+v and %d fetches", part, b.Fetches())
	}
	if a.Order(b, wire.DeleteFiles, weighty).WantDone(); b.Stored(weighty) > 0 {
		t.Fatal("the partial files are still there")
	}

	a.Order(b, wire.StartDownload, weighty).WantDone()
	a.Delete(a.Place(weighty, 2).WantDone()).WantDone()
	awaitCopy(w, b)
	a.Serve(weighty, 2)
	wantContains(t, a.Order(b, wire.DeleteFiles, weighty).Want(wire.Conflict).Refusal.Reason, "in use")
}

func TestDriftingFreeSpaceIsNoNews(t *testing.T) {
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b")
	w.Run(time.Minute)
	for _, gone := range []int64{1, 100} {
		before := nodes[1].View().Nodes[1].Reading.Version
		nodes[0].Rescan((512 - gone) * world.GiB)
		w.Run(2 * time.Second)
		if told := nodes[1].View().Nodes[1].Reading.Version > before; told != (gone == 100) {
			t.Fatalf("with %d GiB less, the peer was told: %t", gone, told)
		}
	}
}

func TestAnEditedConfigurationIsCopiedOnlyForWantOfAnother(t *testing.T) {
	for _, offline := range []bool{false, true} {
		w := world.New(t, 1)
		a, b := w.Add("a"), w.Add("b")
		a.Edited, b.Offline = true, offline
		a.Shelve(weighty)
		w.StartAll()
		a.Order(b, wire.StartDownload, weighty).WantDone()
		awaitCopy(w, b)
		if w.WantNoted(effect.NoteTransfer, "hash"); (b.Downloaded(weighty) == 0) != offline {
			t.Fatalf("b took %d bytes from the hub", b.Downloaded(weighty))
		}
	}
}

func TestAShareThatOutgrowsTheDiskFailsBeforeFillingIt(t *testing.T) {
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b")
	a := nodes[0]
	a.RoomEach = weighty.Bytes * 3 / 4
	a.Place(weighty, 2).WantDone()
	w.RunUntil("a fetches its layers", func() bool { return a.Stored(weighty) > 0 })
	wantContains(t, a.Pull(weighty).Want(wire.Unavailable).Refusal.Reason, "no room")
	if w.WantWhole(time.Minute, chats(a, weighty, 1, 5)...); a.Stored(weighty) > a.RoomEach {
		t.Fatalf("a holds %d bytes", a.Stored(weighty))
	}
}
