package sim

import (
	"testing"
	"time"

	"exo/core"
	"exo/core/effect"
	"exo/core/wire"
	"exo/sim/internal/world"
)

var seer = func() wire.Card {
	card := world.Model("seer", 1*world.GiB)
	card.Sees = true
	return card
}()

func show(via *world.Node, model wire.Card) *world.Stream {
	return via.Chat(world.Chat{Model: model, Answer: 60, Image: "a cat"})
}

func wantUnseen(t *testing.T, w *world.World, s *world.Stream, reason string) {
	t.Helper()
	if w.Await(s); s.Refusal.Code != wire.Invalid {
		t.Fatalf("%s was %s: %+v", s, s.Ending, s.Refusal)
	}
	wantContains(t, s.Refusal.Reason, reason)
}

func TestAStreamWithAnImageOutlivesItsRunner(t *testing.T) {
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b")
	id := nodes[0].Serve(seer, 2)
	s := show(nodes[1], seer)
	w.Receive(20, s)

	nodes[0].Rank(id, 0).Kill("signal: killed")

	w.WantWhole(3*time.Second, s)
	w.WantNoted(effect.NoteResume, "")
}

func TestATextModelIsNeitherShownNorLoadedForAnImage(t *testing.T) {
	w := world.New(t, 1)
	node := w.Add("a")
	node.Shelve(other)
	w.StartAll()
	node.Serve(tiny, 1)

	wantUnseen(t, w, show(node, tiny), "reads only text")
	wantUnseen(t, w, show(node, other), "reads only text")
	if instances := node.View().State.Instances; len(instances) != 1 {
		t.Fatalf("there are %+v", instances)
	}
}

func TestAnImageDoesNotWaitForATextModelToBeReady(t *testing.T) {
	w := world.New(t, 1)
	node := w.Cluster("a")[0]
	id := node.Place(tiny, 1).WantDone()

	wantUnseen(t, w, show(node, tiny), "reads only text")
	if node.View().Condition(id) == core.Ready {
		t.Fatal("the refusal came only once the instance was ready")
	}
}

func TestImagesAvoidARankOfAReleaseThatWouldSkipThem(t *testing.T) {
	w := world.New(t, 1)
	current, old := w.Add("current"), w.Add("old")
	old.Blind = true
	w.StartAll()
	current.Serve(seer, 2)
	wantUnseen(t, w, show(current, seer), "node old, whose release")
	w.WantWhole(smooth, chats(current, seer, 1, 5)...)

	whole := []wire.Pin{{Node: current.ID(), EndLayer: seer.Layers, Runner: "whole"}}
	current.Submit(wire.Command{Place: &wire.Place{Card: seer, Layout: whole}}).WantDone()
	w.WantWhole(5*time.Second, show(current, seer), show(current, seer), show(current, seer))
}
