package sim

import (
	"testing"
	"time"

	"exo/core"
	"exo/core/cluster"
	"exo/core/effect"
	"exo/sim/internal/world"
)

// fromHub has a commit, so the hub can give its files again.
var fromHub = func(card cluster.Card) cluster.Card { card.Revision = "commit"; return card }(tiny)

// offline starts a cluster that has no hub, whose first nodes have the model.
func offline(w *world.World, holders int, names ...string) []*world.Node {
	for i, name := range names {
		n := w.Add(name)
		if n.Offline = true; i < holders {
			n.AddModel(fromHub)
		}
	}
	w.StartAll()
	return w.Nodes()
}

func wantOneFile(t *testing.T, bytes int64, card cluster.Card) {
	t.Helper()
	if bytes == 0 || bytes > card.Bytes/2 {
		t.Fatalf("%d of the model's %d bytes were fetched", bytes, card.Bytes)
	}
}

func TestAChangedFileIsRepairedFromTheHubBeforeARunnerReadsIt(t *testing.T) {
	w := world.New(t, 1)
	a := w.Cluster("a")[0]
	a.AddModel(fromHub)
	a.Overwrite(fromHub, 2)

	ask(w, a, fromHub)
	wantOneFile(t, a.Downloaded(fromHub), fromHub)
	w.WantEvent(effect.EventDamage, "model-0005.safetensors is damaged")
	w.WantEvent(effect.EventDamage, "has a sound model-0005.safetensors")
	if failures := w.Events(effect.EventRunnerFailed, ""); len(failures) > 0 {
		t.Fatalf("a runner failed: %+v", failures)
	}
}

func TestDecayIsFoundBesideLoadingAndEndsTheRunner(t *testing.T) {
	w := world.New(t, 1)
	nodes := offline(w, 2, "a", "b")
	a, b := nodes[0], nodes[1]
	a.Decay(fromHub, 0)

	id := b.Place(fromHub, 2).WantDone()
	w.Run(10 * time.Second)
	w.WantEvent(effect.EventRunnerFailed, "config.json is damaged")
	if w.Settle(); !a.Sound(fromHub) || a.Copied(fromHub) != 1 || b.View().Condition(id) != core.Ready {
		t.Fatalf("a copied %d bytes, and the instance is %s", a.Copied(fromHub), b.View().Condition(id))
	}
}

func TestAHolderLearnsOfItsDamageFromAPeerAndIsTheOneNamed(t *testing.T) {
	w := world.New(t, 1)
	nodes := offline(w, 1, "a", "b")
	a, b := nodes[0], nodes[1]
	a.Decay(fromHub, 2)

	b.NodeCommand(b, cluster.StartDownload, fromHub).WantDone()
	w.Run(5 * time.Second)
	if b.Fetches() > 0 || b.Copied(fromHub) > fromHub.Bytes {
		t.Fatalf("b has %d fetches, and has copied %d bytes", b.Fetches(), b.Copied(fromHub))
	}
	if events := w.Events(effect.EventDamage, "is damaged"); len(events) != 1 || events[0].Node != a {
		t.Fatalf("the damage was noted as %+v", events)
	}
	s := b.Chat(world.Chat{Model: fromHub, Answer: 3})
	w.Run(100 * time.Millisecond)
	wantContains(t, s.Err.Reason, "on node "+a.View().Self.Short()+", /models/"+string(fromHub.Model)+"/model-0005.safetensors is damaged")
}

func TestTheRequestThatFindsDamageWithNoSourceWaitsForNoRetries(t *testing.T) {
	w := world.New(t, 1)
	a := offline(w, 1, "a")[0]
	a.Overwrite(fromHub, 2)

	s := a.Chat(world.Chat{Model: fromHub, Answer: 3})
	if w.Run(3 * time.Second); s.Err.Reason == "" {
		t.Fatal("the request still waits")
	}
	wantContains(t, s.Err.Reason, "model-0005.safetensors is damaged")
}

func TestARepairWaitsForASourceAndRequestsWaitForTheRepair(t *testing.T) {
	w := world.New(t, 1)
	a := offline(w, 1, "a")[0]
	a.Decay(fromHub, 2)
	wantContains(t, a.Pull(fromHub).Want(cluster.Unavailable).Err.Reason, "model-0005.safetensors is damaged")

	a.Crash()
	a.Offline = false
	a.FailDownloads("503")
	a.Start()
	w.Run(2 * time.Second)
	s := a.Chat(world.Chat{Model: fromHub, Answer: 3})
	w.Run(40 * time.Second)
	a.FailDownloads("")
	w.WantWhole(time.Minute, s)
}

func TestARepairThatFailsRestsAndAPullTriesAgain(t *testing.T) {
	w := world.New(t, 1)
	a := w.Cluster("a")[0]
	a.AddModel(fromHub)
	a.Decay(fromHub, 2)
	a.FailDownloads("404")
	a.Pull(fromHub).Want(cluster.Unavailable)
	tries := len(w.Events(effect.EventTransfer, "404"))
	if w.Run(time.Minute); len(w.Events(effect.EventTransfer, "404")) != tries {
		t.Fatal("the hub is asked again and again")
	}

	a.FailDownloads("")
	if a.Pull(fromHub).WantDone(); !a.Sound(fromHub) {
		t.Fatal("the file is still damaged")
	}
}

func TestAPullVerifiesEveryCopyAndFetchesOnlyWhatIsDamaged(t *testing.T) {
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b", "c")
	a, b, c := nodes[0], nodes[1], nodes[2]
	a.AddModel(fromHub)
	b.AddModel(fromHub)
	a.Decay(fromHub, 1)
	b.Decay(fromHub, 2)
	w.Run(time.Second)

	if c.Pull(fromHub).WantDone(); !a.Sound(fromHub) || !b.Sound(fromHub) {
		t.Fatal("the pull has left a damaged file")
	}
	wantOneFile(t, a.Copied(fromHub), fromHub)
	wantOneFile(t, b.Copied(fromHub), fromHub)
	if c.Stored(fromHub) > 0 || a.Downloaded(fromHub)+b.Downloaded(fromHub) > 0 {
		t.Fatal("the pull has downloaded what the cluster had")
	}
}

func TestRepairingAShardsFolderFetchesNoOtherShard(t *testing.T) {
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b")
	id := nodes[0].Serve(fromHub, 2)
	first := nodes[0].Rank(id, 0).Node()
	nodes[0].Delete(id).WantDone()
	before := first.Stored(fromHub)
	first.Decay(fromHub, 1)

	if first.Pull(fromHub).WantDone(); !first.Sound(fromHub) || first.Stored(fromHub) != before || before == fromHub.Bytes {
		t.Fatalf("the folder went from %d to %d of %d bytes", before, first.Stored(fromHub), fromHub.Bytes)
	}
}

func TestAPullNamesDamageThatItMayNotRepair(t *testing.T) {
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b")
	a, b := nodes[0], nodes[1]
	a.AddModel(fromHub)
	b.AddReadOnlyModel(fromHub)
	b.Decay(fromHub, 1)
	w.Run(time.Second)

	wantContains(t, a.Pull(fromHub).Want(cluster.Unavailable).Err.Reason, "on node "+b.View().Self.Short())
	if b.Copied(fromHub) > 0 {
		t.Fatal("b has changed a read-only folder")
	}
}
