package sim

import (
	"fmt"
	"testing"
	"time"

	"exo/core/cluster"
	"exo/core/effect"
	"exo/sim/internal/world"
)

var weighty = func() cluster.Card {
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
		w.RunUntil(n.Name+" has the model", func() bool { return n.View().Nodes[0].Status.Inventory.Holds(weighty.Model) })
	}
}

func TestNodesThatStartTogetherFetchEachByteOnce(t *testing.T) {
	for seed := range uint64(10) {
		w := world.New(t, seed)
		nodes := w.Cluster("a", "b", "c", "d")
		for _, n := range nodes {
			n.NodeCommand(n, cluster.StartDownload, weighty)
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
				if a.AddModel(weighty); spare {
					b.AddModel(weighty)
				}
				w.StartAll()
				c.NodeCommand(c, cluster.StartDownload, weighty).WantDone()
				w.Run(300 * time.Millisecond)
				fault(a)
				awaitCopy(w, c)
				if w.WantEvent(effect.EventTransfer, ""); (c.Downloaded(weighty) == 0) != spare {
					t.Fatalf("c took %d bytes from the hub", c.Downloaded(weighty))
				}
			})
		}
	}
}

func TestAPeerTakesOverTheReservationsOfALostNode(t *testing.T) {
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b")
	nodes[0].NodeCommand(nodes[0], cluster.StartDownload, weighty).WantDone()
	nodes[0].NodeCommand(nodes[1], cluster.StartDownload, weighty).WantDone()
	w.Run(time.Second)
	nodes[0].Crash()
	awaitCopy(w, nodes[1])
}

func TestOfflineNodesCopyAndClosedOnesDoNot(t *testing.T) {
	w := world.New(t, 1)
	a, b, c := w.Add("a"), w.Add("b"), w.Add("c")
	a.Offline, b.Offline, c.NoDownloads = true, true, true
	a.AddModel(weighty)
	w.StartAll()
	a.NodeCommand(b, cluster.StartDownload, weighty).WantDone()
	awaitCopy(w, b)
	wantContains(t, a.NodeCommand(c, cluster.StartDownload, weighty).Want(cluster.Conflict).Err.Reason, "--no-downloads")
	a.NodeCommand(b, cluster.StartDownload, tiny).Want(cluster.Unavailable)
}

func TestAShortOutageOfTheHubFailsNoGeneration(t *testing.T) {
	w := world.New(t, 1)
	a := w.Cluster("a")[0]
	a.FailDownloads("503")
	w.After(40*time.Second, func() { a.FailDownloads("") })
	a.Serve(weighty, 1)
	w.WantNoEvent(effect.EventRunnerFailed)

	a.FailDownloads("503")
	wantContains(t, a.Pull(tiny).Want(cluster.Unavailable).Err.Reason, "503")
}

func TestAPullGoesToANodeThatCanRunTheModel(t *testing.T) {
	w := world.New(t, 1)
	a, b := w.Add("a"), w.Add("b")
	a.NoWorker, b.DiskFull = true, true
	w.StartAll()
	wantContains(t, a.Pull(weighty).Want(cluster.Unavailable).Err.Reason, "no room")
	b.DiskFull = false
	if a.Pull(weighty).WantDone(); a.Stored(weighty) > 0 || b.Stored(weighty) != weighty.Bytes {
		t.Fatalf("a has %d bytes and b %d", a.Stored(weighty), b.Stored(weighty))
	}
}

func TestNodeCommandsAnswerWithTheirOutcome(t *testing.T) {
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b")
	a, b := nodes[0], nodes[1]
	b.AddReadOnlyModel(tiny)
	wantContains(t, a.NodeCommand(b, cluster.DeleteFiles, tiny).Want(cluster.Conflict).Err.Reason, "read-only")
	a.NodeCommand(b, cluster.CancelDownload, weighty).Want(cluster.NotFound)

	a.NodeCommand(b, cluster.StartDownload, weighty).WantDone()
	w.Run(time.Second)
	a.NodeCommand(b, cluster.CancelDownload, weighty).WantDone()
	if part, _ := b.View().Nodes[0].Status.Inventory.PartialModel(weighty.Model); part.Bytes == 0 || b.Fetches() > 0 {
		t.Fatalf("b has %+v and %d fetches", part, b.Fetches())
	}
	if a.NodeCommand(b, cluster.DeleteFiles, weighty).WantDone(); b.Stored(weighty) > 0 {
		t.Fatal("the partial files are still there")
	}

	a.NodeCommand(b, cluster.StartDownload, weighty).WantDone()
	a.Delete(a.Place(weighty, 2).WantDone()).WantDone()
	awaitCopy(w, b)
	a.Serve(weighty, 2)
	wantContains(t, a.NodeCommand(b, cluster.DeleteFiles, weighty).Want(cluster.Conflict).Err.Reason, "in use")
}

func TestDriftingFreeSpaceIsNoNews(t *testing.T) {
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b")
	w.Run(time.Minute)
	for _, gone := range []int64{1, 100} {
		before := nodes[1].View().Nodes[1].Status.Version
		nodes[0].Rescan((512 - gone) * world.GiB)
		w.Run(2 * time.Second)
		if told := nodes[1].View().Nodes[1].Status.Version > before; told != (gone == 100) {
			t.Fatalf("with %d GiB less, the peer was told: %t", gone, told)
		}
	}
}

func TestAnEditedConfigurationIsCopiedOnlyForWantOfAnother(t *testing.T) {
	for _, offline := range []bool{false, true} {
		w := world.New(t, 1)
		a, b := w.Add("a"), w.Add("b")
		a.Edited, b.Offline = true, offline
		a.AddModel(weighty)
		w.StartAll()
		a.NodeCommand(b, cluster.StartDownload, weighty).WantDone()
		awaitCopy(w, b)
		if w.WantEvent(effect.EventTransfer, "hash"); (b.Downloaded(weighty) == 0) != offline {
			t.Fatalf("b took %d bytes from the hub", b.Downloaded(weighty))
		}
	}
}

func TestAShareThatOutgrowsTheDiskFailsBeforeFillingIt(t *testing.T) {
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b")
	a := nodes[0]
	a.ModelQuota = weighty.Bytes * 3 / 4
	a.Place(weighty, 2).WantDone()
	w.RunUntil("a fetches its layers", func() bool { return a.Stored(weighty) > 0 })
	wantContains(t, a.Pull(weighty).Want(cluster.Unavailable).Err.Reason, "no room")
	if w.WantWhole(time.Minute, chats(a, weighty, 1, 5)...); a.Stored(weighty) > a.ModelQuota {
		t.Fatalf("a holds %d bytes", a.Stored(weighty))
	}
}
