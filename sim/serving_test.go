package sim

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"exo/core"
	"exo/core/cluster"
	"exo/core/effect"
	"exo/sim/internal/world"
)

var (
	tiny  = world.Model("tiny", 1*world.GiB)
	other = world.Model("other", 1*world.GiB)
	large = world.Model("large", 24*world.GiB) // It needs two of the usual machines.
)

// smooth is the longest pause of a stream that nothing has disturbed.
const smooth = 900 * time.Millisecond

// chats starts n streams of so many tokens.
func chats(via *world.Node, model cluster.Card, n, tokens int) []*world.Stream {
	streams := make([]*world.Stream, n)
	for i := range streams {
		streams[i] = via.Chat(world.Chat{Model: model, Answer: tokens})
	}
	return streams
}

func instanceOf(n *world.Node, id cluster.InstanceID) cluster.Instance {
	instance, _ := n.View().State.Instance(id)
	return instance
}

func wantContains(t *testing.T, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Fatalf("%q does not contain %q", text, part)
	}
}

func TestClusterFormsPlacesAndStreams(t *testing.T) {
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b")
	id := nodes[0].Serve(tiny, 2)
	first, second := nodes[0].Rank(id, 0), nodes[0].Rank(id, 1)
	loaded := second.Progress()

	w.WantWhole(smooth, slices.Concat(chats(nodes[0], tiny, 1, 40), chats(nodes[1], tiny, 1, 40))...)

	if first.Node() == second.Node() || second.Progress() < loaded+40 {
		t.Fatalf("rank 1 is on %s and advanced by %d", second.Node().Name, second.Progress()-loaded)
	}
	w.WantNoEvent(effect.EventRunnerFailed, effect.EventResume)
}

func TestSameSeedGivesSameTrace(t *testing.T) {
	trace := func(seed uint64) uint64 {
		w := world.New(t, seed)
		w.Weather = world.Weather{Loss: 5, Duplication: 5, Reordering: 5, Jitter: 20 * time.Millisecond}
		nodes := w.Cluster("a", "b", "c", "d")
		id := nodes[0].Serve(tiny, 3)
		streams := chats(nodes[3], tiny, 6, 60)
		w.Receive(10, streams...)
		nodes[0].Rank(id, 1).Node().Crash()
		w.Await(streams...)
		w.StartAll()
		return w.Trace()
	}
	want := trace(7)
	for range 5 {
		if got := trace(7); got != want {
			t.Fatalf("one seed gave traces %x and %x", want, got)
		}
	}
	if trace(8) == want {
		t.Fatal("the trace does not depend on the seed")
	}
}

func TestRequestWaitsThroughALongDownload(t *testing.T) {
	w := world.New(t, 1)
	a := w.Add("a")
	a.Memory = 512 * world.GiB
	w.StartAll()
	huge := world.Model("huge", 400*world.GiB)
	a.Place(huge, 1).WantDone()

	s := a.Chat(world.Chat{Model: huge, Answer: 5})
	w.Run(time.Minute)
	if downloads := a.View().Nodes[0].Status.Downloads; len(downloads) != 1 || downloads[0].Done == 0 {
		t.Fatalf("the node reports downloads %+v", downloads)
	}
	w.WantWhole(4*time.Minute, s)
}

func TestRanksStartOnlyWhenAllHaveTheFiles(t *testing.T) {
	w := world.New(t, 1)
	a, b := w.Add("a"), w.Add("b")
	a.AddModel(large)
	w.StartAll()
	a.Place(large, 1).WantDone()

	w.Run(500 * time.Millisecond)
	if b.Fetches() != 1 || len(a.Runners()) != 0 {
		t.Fatalf("b has %d fetches while a has %d runners", b.Fetches(), len(a.Runners()))
	}
	w.Settle()
	w.WantWhole(smooth, chats(b, large, 1, 5)...)
}

func TestUnknownModelIsRefusedAtOnce(t *testing.T) {
	w := world.New(t, 1)
	s := w.Cluster("a")[0].Chat(world.Chat{Model: tiny, Answer: 5})
	if took := w.Await(s); took > 0 || s.Err.Code != cluster.NotFound {
		t.Fatalf("after %s: %+v", took, s.Err)
	}
}

func TestPromisedMemoryIsNotPromisedAgain(t *testing.T) {
	w := world.New(t, 1)
	a := w.Cluster("a", "b")[0]
	first := a.Place(large, 1).WantDone()

	wantContains(t, a.Place(large, 1).Want(cluster.NoFit).Err.Reason, "17.0 GiB short")
	a.Delete(first).WantDone()
	a.Serve(large, 1)
}

func TestPlacingWithReuseKeepsOneSpec(t *testing.T) {
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b")
	reuse := cluster.Command{Place: &cluster.Place{Card: tiny, Reuse: true}}
	first, second := nodes[0].Submit(reuse), nodes[1].Submit(reuse)
	if a, b := first.WantDone(), second.WantDone(); a != b {
		t.Fatalf("made both %s and %s", a, b)
	}
}

func TestDeletingAnInstanceEndsItsStreamsAndRunners(t *testing.T) {
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b")
	id := nodes[0].Serve(tiny, 2)
	s := nodes[1].Chat(world.Chat{Model: tiny, Answer: 1000})
	w.Receive(5, s)

	nodes[0].Delete(id).WantDone()
	w.Await(s)
	wantContains(t, s.Err.Reason, "was unloaded")
	nodes[1].Get(id).Want(cluster.NotFound)
	nodes[1].Delete(id).Want(cluster.NotFound)
	if left := len(nodes[0].Runners()) + len(nodes[1].Runners()); left != 0 {
		t.Fatalf("%d runners are left", left)
	}
}

func TestReplicasShareABurst(t *testing.T) {
	w := world.New(t, 1)
	a := w.Cluster("a", "b")[0]
	first, second := a.Serve(tiny, 1), a.Serve(tiny, 1)

	streams := chats(a, tiny, 6, 50)
	w.Receive(1, streams...)
	if one, two := a.Rank(first, 0).Jobs(), a.Rank(second, 0).Jobs(); one != 3 || two != 3 {
		t.Fatalf("the replicas hold %d and %d jobs", one, two)
	}
}

func TestCancellingFreesTheRunnerAtOnce(t *testing.T) {
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b")
	runner := nodes[0].Rank(nodes[0].Serve(tiny, 1), 0)
	s := nodes[1].Chat(world.Chat{Model: tiny, Answer: 1000})
	w.Receive(5, s)

	s.Cancel()
	if took := w.RunUntil("the job is gone", func() bool { return runner.Jobs() == 0 }); took > 10*time.Millisecond {
		t.Fatalf("it took %s", took)
	}
}

func TestNodeWithoutWorkerServesTheAPIButHoldsNoShard(t *testing.T) {
	w := world.New(t, 1)
	a, b := w.Add("a"), w.Add("b")
	b.NoWorker = true
	w.StartAll()

	wantContains(t, b.Place(tiny, 2).Want(cluster.NoFit).Err.Reason, "the cluster has 1")
	b.Serve(tiny, 1)
	w.WantWhole(smooth, chats(b, tiny, 1, 5)...)
	if b.Master() != b || len(a.Runners()) != 1 {
		t.Fatalf("%s leads, and a has %d runners", b.Master().Name, len(a.Runners()))
	}
}

func TestIdleClusterWritesAndLogsNothing(t *testing.T) {
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b", "c")
	nodes[0].Serve(tiny, 2)
	unplaceable := nodes[0].Serve(world.Model("wide", 40*world.GiB), 3)
	nodes[2].Crash()
	w.Run(10 * time.Second)
	w.Settle()
	if condition := nodes[0].View().Condition(unplaceable); condition != core.Waiting {
		t.Fatalf("the wide model is %s", condition)
	}
	writes := nodes[0].Writes()
	w.ForgetEvents()

	w.WantWhole(smooth, chats(nodes[0], tiny, 2, 20)...)
	w.Run(10 * time.Minute)

	if nodes[0].Writes() != writes {
		t.Fatalf("%d more writes", nodes[0].Writes()-writes)
	}
	w.WantNoEvent(effect.EventPeer, effect.EventElection, effect.EventMembership, effect.EventPlacement)
}

func TestTooManyRequestsAreRefusedAtOnce(t *testing.T) {
	w := world.New(t, 1)
	a := w.Cluster("a")[0]
	a.Serve(tiny, 1)
	var streams []*world.Stream
	for i := range 1025 {
		streams = append(streams, a.Chat(world.Chat{Model: tiny, Answer: 1000, Caller: strconv.Itoa(i)}))
	}
	if last := streams[1024]; w.Await(last) > 0 || last.Err.Code != cluster.Busy || streams[1023].Ending != "" {
		t.Fatalf("the last request ended with %+v", last.Err)
	}
}

func TestOneCallerCannotTakeEveryPlace(t *testing.T) {
	w := world.New(t, 1)
	a := w.Cluster("a")[0]
	a.Serve(tiny, 1)
	streams := chats(a, tiny, 1024, 1000)
	other := a.Chat(world.Chat{Model: tiny, Answer: 10, Caller: "other"})
	w.Run(time.Second)
	if streams[959].Ending != "" || streams[960].Ending != world.Refused || other.Ending != "" {
		t.Fatalf("its 960th request is %q, its 961st %q, and another caller's %q", streams[959].Ending, streams[960].Ending, other.Ending)
	}
}
