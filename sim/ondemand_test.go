package sim

import (
	"slices"
	"strings"
	"testing"
	"time"

	"exo/core"
	"exo/core/cluster"
	"exo/core/effect"
	"exo/sim/internal/world"
)

// Two of these fit on the usual machine, and three do not.
var (
	red   = world.Model("red", 7*world.GiB)
	green = world.Model("green", 7*world.GiB)
	blue  = world.Model("blue", 7*world.GiB)
)

// These two do not fit on it together.
var (
	left  = world.Model("left", 10*world.GiB)
	right = world.Model("right", 10*world.GiB)
)

// loading is the longest pause of a stream whose model has to be loaded.
const loading = 2 * time.Second

// stocked starts a cluster whose first node has the models on its disk.
func stocked(w *world.World, names string, models ...cluster.Card) []*world.Node {
	for name := range strings.FieldsSeq(names) {
		w.Add(name)
	}
	for _, card := range models {
		w.Nodes()[0].AddModel(card)
	}
	w.StartAll()
	return w.Nodes()
}

// ask wants a short answer, from a model that may have to be loaded.
func ask(w *world.World, via *world.Node, model cluster.Card) {
	w.WantWhole(loading, chats(via, model, 1, 5)...)
	w.Run(100 * time.Millisecond)
}

func wantLoaded(t *testing.T, n *world.Node, want string) {
	t.Helper()
	var names []string
	for _, model := range n.View().Loaded() {
		names = append(names, string(model.Card.Model))
	}
	slices.Sort(names)
	if got := strings.Join(names, " "); got != want {
		t.Fatalf("loaded are %q, want %q", got, want)
	}
}

func TestModelOnADiskLoadsOnceForAllWaitersWhereItsFilesAre(t *testing.T) {
	w := world.New(t, 1)
	w.Add("a").AddModel(tiny)
	w.Add("b").Memory = 64 * world.GiB
	w.Add("c")
	w.StartAll()

	var streams []*world.Stream
	for _, n := range w.Nodes() {
		streams = append(streams, chats(n, tiny, 2, 10)...)
	}
	w.WantWhole(loading, streams...)

	if loads := w.Events(effect.EventReady, ""); len(loads) != 1 || loads[0].Node.Name != "a" {
		t.Fatalf("loaded as %+v", loads)
	}
}

func TestAnotherRevisionDoesNotCountAsTheFiles(t *testing.T) {
	w := world.New(t, 1)
	a, b := w.Add("a"), w.Add("b")
	b.Memory = 64 * world.GiB
	older, newer := tiny, tiny
	older.Revision, newer.Revision = "older", "newer"
	a.AddModel(older)
	b.AddModel(newer)
	w.StartAll()

	ask(w, b, tiny)
	if runners := a.Runners(); len(runners) != 1 || runners[0].Card.Revision != "older" {
		t.Fatalf("node b would have had to download %+v", b.Runners()[0].Card)
	}
}

func TestRequestDownloadsOnlyIfTheHoldersCanNeverFitTheModel(t *testing.T) {
	w := world.New(t, 1)
	nodes := stocked(w, "a b", left, right, large)
	a, b := nodes[0], nodes[1]

	busy := chats(a, left, 1, 100)
	w.Receive(1, busy...)
	w.WantWhole(15*time.Second, chats(b, right, 1, 5)...)
	if b.Downloaded(right) > 0 || busy[0].Ending != world.Finished {
		t.Fatalf("b downloaded %d bytes, and the first stream is %q", b.Downloaded(right), busy[0].Ending)
	}

	w.WantWhole(20*time.Second, chats(b, large, 1, 5)...)
	wantLoaded(t, a, "large")
}

func TestDeletingAnOnDemandInstanceEndsItsStreams(t *testing.T) {
	w := world.New(t, 1)
	nodes := stocked(w, "a b", tiny)
	s := nodes[0].Chat(world.Chat{Model: tiny, Answer: 1000})
	w.Receive(1, s)

	nodes[1].Delete(nodes[1].View().State.Instances[0].ID).WantDone()
	w.Await(s)
	wantContains(t, s.Err.Reason, "was unloaded")
	wantLoaded(t, nodes[0], "")
}

func TestPlacingWithReuseMakesAnOnDemandInstanceStay(t *testing.T) {
	w := world.New(t, 1)
	a := stocked(w, "a", tiny)[0]
	ask(w, a, tiny)
	runner := a.Runners()[0]

	id := a.Submit(cluster.Command{Place: &cluster.Place{Card: tiny, Reuse: true}}).WantDone()
	w.Run(10 * time.Minute)
	if !runner.Alive() || a.View().Loaded()[0].OnDemand {
		t.Fatalf("loaded are %+v", a.View().Loaded())
	}
	a.Crash()
	w.StartAll()
	if condition := a.View().Condition(id); condition != core.Ready {
		t.Fatalf("after a restart it is %s", condition)
	}
}

func TestOnDemandInstanceOutlivesItsMaster(t *testing.T) {
	w := world.New(t, 1)
	nodes := stocked(w, "a b c", tiny, other)
	streams := chats(nodes[1], tiny, 2, 300)
	w.Receive(5, streams...)

	nodes[2].Crash()
	waiter := chats(nodes[0], other, 1, 5)
	w.Run(10 * time.Second)
	newcomer := w.Add("d")
	newcomer.ForceMaster = true // It has heard of no instance.
	newcomer.Start()

	w.WantWhole(loading, streams...)
	w.WantWhole(10*time.Second, waiter...)
	w.WantEvent(effect.EventPlacement, "keeping generation")
	w.WantNoEvent(effect.EventResume)
	wantLoaded(t, newcomer, "other tiny")
	w.Run(5*time.Minute + 2*time.Second)
	wantLoaded(t, newcomer, "")
}

func TestMasterThatSleptBringsNoUnloadedModelBack(t *testing.T) {
	w := world.New(t, 1)
	w.Add("a").AddModel(left)
	master := w.Add("b")
	master.NoWorker, master.ForceMaster = true, true
	w.StartAll()
	a := w.Nodes()[0]
	ask(w, a, left)

	master.Pause(time.Minute)
	w.Run(15 * time.Second)
	id := a.Place(right, 1).WantDone()
	w.Run(30 * time.Second)
	runner := a.Rank(id, 0)
	w.Run(20 * time.Second)

	if wantLoaded(t, master, "right"); !runner.Alive() {
		t.Fatal("the placed model was started anew")
	}
}

func TestRunnerWhoseMemoryIsPromisedAwayStopsAtOnce(t *testing.T) {
	w := world.New(t, 1)
	a, master, absent := w.Add("a"), w.Add("b"), w.Add("c")
	master.NoWorker, master.ForceMaster, absent.NoWorker = true, true, true
	w.StartAll()
	a.AddModel(left)
	a.AddModel(right)
	a.Serve(left, 1)

	// The master sleeps through a failure, and then waits for a node, deciding nothing new meanwhile.
	master.Pause(2 * time.Minute)
	absent.Crash()
	a.FailLoads = "MemoryError"
	a.Runners()[0].Kill("signal: killed")
	w.Run(time.Minute)
	a.FailLoads = ""
	a.Place(right, 1).WantDone()
	w.Run(70 * time.Second)

	wantLoaded(t, master, "left")
	w.WantEvent(effect.EventPlacement, "its memory has gone")
}

func TestOnDemandInstanceRecoversOnlyForItsRequests(t *testing.T) {
	w := world.New(t, 1)
	a := stocked(w, "a", tiny)[0]
	streams := chats(a, tiny, 1, 50)
	w.Receive(5, streams...)
	a.Runners()[0].Kill("signal: killed")
	w.WantWhole(loading, streams...)

	a.Runners()[0].Kill("signal: killed")
	w.Run(time.Second)
	w.WantEvent(effect.EventUnload, "lost a runner")
	wantLoaded(t, a, "")
}

func TestModelThatKeepsFailingIsRefusedAndTriedAgainLater(t *testing.T) {
	w := world.New(t, 1)
	nodes := stocked(w, "a b", tiny)
	nodes[0].FailLoads = "ValueError: bad weights"

	s := nodes[0].Chat(world.Chat{Model: tiny, Answer: 5})
	if took := w.Await(s); took > 10*time.Second || nodes[1].Downloaded(tiny) > 0 {
		t.Fatalf("refused after %s, and %d bytes were downloaded", took, nodes[1].Downloaded(tiny))
	}
	wantContains(t, s.Err.Reason, "bad weights")

	nodes[0].FailLoads = ""
	ask(w, nodes[0], tiny) // At once, while the master still holds the failure.
}

func TestSpecFromAnotherClusterIsNoObstacle(t *testing.T) {
	w := world.New(t, 1)
	a := w.Cluster("a")[0]
	a.Serve(tiny, 1)
	b := w.Add("b")
	b.AddModel(tiny)
	w.StartAll()
	a.Crash()
	w.Run(10 * time.Second)

	ask(w, b, tiny)
}
