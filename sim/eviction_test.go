package sim

import (
	"slices"
	"testing"
	"time"

	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/inference"
	"exo/sim/internal/world"
)

func TestIdleModelUnloadsAfterItsKeepAlive(t *testing.T) {
	for name, c := range map[string]struct {
		keepAlive *time.Duration
		stays     time.Duration
	}{
		"usual": {nil, 5 * time.Minute}, "short": {new(10 * time.Second), 10 * time.Second}, "none": {new(time.Duration(0)), 0},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.New(t, 1)
			nodes := stocked(w, "a b c", tiny)
			w.WantWhole(loading, nodes[0].Chat(world.Chat{Model: tiny, Answer: 5, KeepAlive: new(time.Hour)}))
			w.Run(time.Minute)
			// The latest request decides, and its own length does not count.
			w.WantWhole(smooth, nodes[1].Chat(world.Chat{Model: tiny, Answer: 200, KeepAlive: c.keepAlive}))

			took := w.RunUntil("it is unloaded", func() bool { return len(nodes[0].Runners()) == 0 })
			if took < c.stays || took > c.stays+time.Second+10*time.Millisecond {
				t.Fatalf("it stayed for %s", took)
			}
		})
	}
}

func TestEveryNodeKnowsWhenAModelExpiresAndUseWritesNothing(t *testing.T) {
	w := world.New(t, 1)
	nodes := stocked(w, "a b c", tiny)
	ask(w, nodes[1], tiny)
	writes := nodes[0].Writes()
	w.Run(time.Minute)
	ask(w, nodes[2], tiny)
	w.Run(2 * time.Minute)

	for _, n := range nodes {
		if m := n.View().Loaded()[0]; !m.OnDemand || !m.Expires || m.ExpiresIn.Round(time.Second) != 3*time.Minute || m.Bytes < tiny.Bytes {
			t.Errorf("%s sees %+v", n.Name, m)
		}
	}
	if nodes[0].Writes() != writes {
		t.Fatalf("%d more writes", nodes[0].Writes()-writes)
	}
}

func TestNegativeKeepAliveLastsUntilTheMemoryIsNeeded(t *testing.T) {
	w := world.New(t, 1)
	a := stocked(w, "a", left, right)[0]
	w.WantWhole(loading, a.Chat(world.Chat{Model: left, Task: inference.Load, KeepAlive: new(-time.Second)}))
	w.Run(time.Hour)
	if m := a.View().Loaded(); len(m) != 1 || m[0].Expires {
		t.Fatalf("loaded are %+v", m)
	}
	ask(w, a, right)
	wantLoaded(t, a, "right")
}

func TestLeastRecentlyUsedMakesWay(t *testing.T) {
	w := world.New(t, 1)
	a := stocked(w, "a", tiny, red, green, blue)[0]
	for _, model := range []cluster.Card{tiny, red, green, red, blue} {
		ask(w, a, model)
	}
	wantLoaded(t, a, "blue red tiny") // The oldest is too small to have made room.

	a.Serve(green, 1)
	wantLoaded(t, a, "blue green tiny")
}

func TestPlacedModelIsNeverEvicted(t *testing.T) {
	w := world.New(t, 1)
	a := stocked(w, "a", left, right)[0]
	id := a.Serve(left, 1)
	a.Unload(left).WantDone()

	s := a.Chat(world.Chat{Model: right, Answer: 5})
	if took := w.Await(s); took > 100*time.Millisecond {
		t.Fatalf("refused after %s", took)
	}
	wantContains(t, s.Err.Reason, "4.5 GiB short")
	wantLoaded(t, a, "left")

	a.Delete(id).WantDone()
	ask(w, a, right)
}

func TestAnsweringModelIsNeverEvicted(t *testing.T) {
	w := world.New(t, 1)
	nodes := stocked(w, "a", left, right)
	w.Add("b").NoWorker = true
	w.StartAll()
	long := chats(nodes[0], left, 1, 2000)
	w.Receive(1, long...)

	wantContains(t, nodes[0].Place(right, 1).Want(cluster.NoFit).Err.Reason, "answering requests for left")
	s := nodes[0].Chat(world.Chat{Model: right, Answer: 5})
	if took := w.Await(s); took.Round(time.Second) != 2*time.Minute || s.Err.Code != cluster.Unavailable {
		t.Fatalf("after %s: %+v", took, s.Err)
	}
	wantContains(t, s.Err.Reason, "answering requests for left")
	w.WantWhole(loading, long...)
	w.WantNoEvent(effect.EventUnload, effect.EventResume)
}

func TestModelsThatDoNotFitTogetherTakeTurnsAndLeaveNoTrace(t *testing.T) {
	w := world.New(t, 1)
	a, b := w.Add("a"), w.Add("b")
	b.NoWorker = true
	a.AddModel(left)
	a.AddModel(right)
	w.StartAll()
	round := func() { w.WantWhole(2*loading, slices.Concat(chats(a, left, 2, 5), chats(b, right, 2, 5))...) }
	round()
	footprint := b.Footprint()

	for range 300 {
		round()
	}

	view := b.View()
	if loads := len(w.Events(effect.EventReady, "")); loads < 300 || loads > 2*301 {
		t.Errorf("%d loads", loads)
	}
	if len(view.State.Records) > 0 || len(view.Log.Entries) > 256 || b.Footprint() > footprint+10 {
		t.Fatalf("left are %d records, %d entries and %d more things", len(view.State.Records), len(view.Log.Entries), b.Footprint()-footprint)
	}
}

func TestRequestThatRacesWithAnUnloadIsAnswered(t *testing.T) {
	w := world.New(t, 1)
	nodes := stocked(w, "a b c", tiny)
	w.Weather = world.Weather{Jitter: 20 * time.Millisecond}
	for i := range 40 {
		w.WantWhole(2*loading, nodes[1].Chat(world.Chat{Model: tiny, Answer: 2, KeepAlive: new(time.Duration(0))}))
		w.Run(time.Duration(i) * time.Millisecond)
	}
	w.WantEvent(effect.EventResume, "")
}

func TestUnloadWaitsForTheAnswer(t *testing.T) {
	w := world.New(t, 1)
	nodes := stocked(w, "a b", tiny)
	nodes[0].Unload(tiny).WantDone()
	streams := chats(nodes[0], tiny, 1, 50)
	w.Receive(1, streams...)

	nodes[1].Unload(tiny).WantDone()
	w.WantWhole(loading, streams...)
	w.Run(10 * time.Millisecond)
	wantLoaded(t, nodes[0], "")
	w.WantNoEvent(effect.EventResume)

	ask(w, nodes[0], tiny)
	nodes[0].Unload(tiny).WantDone()
	wantLoaded(t, nodes[0], "")
}
