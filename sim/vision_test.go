package sim

import (
	"testing"
	"time"

	"exo/core"
	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/inference"
	"exo/sim/internal/world"
)

var multimodal = func() cluster.Card {
	card := world.Model("seer", 1*world.GiB)
	card.Kind = cluster.MultimodalModel
	return card
}()

func show(via *world.Node, model cluster.Card) *world.Stream {
	return via.Chat(world.Chat{Model: model, Answer: 60, Image: "a cat"})
}

func wantUnseen(t *testing.T, w *world.World, s *world.Stream, reason string) {
	t.Helper()
	if w.Await(s); s.Err.Code != cluster.Invalid {
		t.Fatalf("%s was %s: %+v", s, s.Ending, s.Err)
	}
	wantContains(t, s.Err.Reason, reason)
}

func TestAStreamWithAnImageOutlivesItsRunner(t *testing.T) {
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b")
	id := nodes[0].Serve(multimodal, 2)
	s := show(nodes[1], multimodal)
	w.Receive(20, s)

	nodes[0].Rank(id, 0).Kill("signal: killed")

	w.WantWhole(3*time.Second, s)
	w.WantEvent(effect.EventResume, "")
}

func TestATextModelIsNeitherShownNorLoadedForAnImage(t *testing.T) {
	w := world.New(t, 1)
	node := w.Add("a")
	node.AddModel(other)
	w.StartAll()
	node.Serve(tiny, 1)

	wantUnseen(t, w, show(node, tiny), "reads only text")
	wantUnseen(t, w, show(node, other), "reads only text")
	if instances := node.View().State.Instances; len(instances) != 1 {
		t.Fatalf("there are %+v", instances)
	}
}

func TestAToolsImageIsLeftOutOnlyForATextModel(t *testing.T) {
	w := world.New(t, 1)
	node := w.Add("a")
	node.AddModel(other)
	w.StartAll()
	for _, model := range []cluster.Card{tiny, multimodal} {
		id := node.Serve(model, 1)
		w.WantWhole(smooth, node.Chat(world.Chat{Model: model, Answer: 5, Image: "a cat", ImageFrom: "tool"}))
		if shown := node.Rank(id, 0).Latest.Messages[1]; (len(shown.Images) == 1) != (model.Kind == cluster.MultimodalModel) || (shown.Content == inference.OmittedAttachment) == (model.Kind == cluster.MultimodalModel) {
			t.Errorf("%s was shown %+v", model.Model, shown)
		}
	}
	w.WantWhole(time.Minute, node.Chat(world.Chat{Model: other, Answer: 5, Image: "a cat", ImageFrom: "tool"}))
}

func TestAnImageDoesNotWaitForATextModelToBeReady(t *testing.T) {
	w := world.New(t, 1)
	node := w.Cluster("a")[0]
	id := node.Place(tiny, 1).WantDone()

	wantUnseen(t, w, show(node, tiny), "reads only text")
	if node.View().Condition(id) == core.Ready {
		t.Fatal("the error came only once the instance was ready")
	}
}

// parted returns a model whose files have no tower, and the tower that its catalogue entry names.
func parted(via *world.Node) (model, tower cluster.Card) {
	model, tower = world.Model("parted", 4*world.GiB), world.Model("tower", 1*world.GiB)
	tower.Kind = cluster.VisionTower
	entry := cluster.CatalogEntry{Card: model, Vision: &cluster.Vision{WeightsRepo: tower.Model}}
	via.Submit(cluster.Command{AddCard: &cluster.AddCard{Entry: entry}}).WantDone()
	return cluster.Catalog{}.Restrict(via.View().State, model), tower
}

func TestATowerFromAnotherRepositoryFollowsRankZero(t *testing.T) {
	w := world.New(t, 1)
	c := w.Cluster("a", "b", "c")[2]
	model, tower := parted(c)
	id := c.Serve(model.WithTower(tower), 2)
	first, second := c.Rank(id, 0), c.Rank(id, 1)
	if first.Node().Stored(tower) != tower.Bytes || second.Node().Stored(tower) != 0 {
		t.Errorf("the ranks have %d and %d bytes of the tower", first.Node().Stored(tower), second.Node().Stored(tower))
	}
	if total := first.Assignment.Shards[0].Bytes + first.Assignment.Shards[1].Bytes; total < model.Bytes+tower.Bytes-2 {
		t.Errorf("only %d bytes are promised", total)
	}
	c.NodeCommand(first.Node(), cluster.DeleteFiles, tower).Want(cluster.Conflict)

	first.Node().Crash()
	w.Settle()
	w.WantWhole(smooth, show(c, model))
}

func TestAModelLoadedOnDemandIsMultimodalOnceItsTowerIsOnSomeDisk(t *testing.T) {
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b")
	a, b := nodes[0], nodes[1]
	model, tower := parted(a)
	a.AddModel(model)
	wantUnseen(t, w, show(a, model), "reads only text")

	b.AddModel(tower)
	w.Run(time.Second)
	w.WantWhole(time.Minute, show(a, model))
	if listed := a.View().Models(); len(listed) != 1 {
		t.Errorf("the models are %+v", listed)
	}
	a.Place(tower, 1).Want(cluster.Invalid)
}

func TestADownloadBringsTheTowerThatACompleteModelLacks(t *testing.T) {
	w := world.New(t, 1)
	a := w.Cluster("a")[0]
	model, tower := parted(a)
	a.AddModel(model)
	a.NodeCommand(a, cluster.StartDownload, model.WithTower(tower)).WantDone()
	if w.Settle(); a.Stored(tower) != tower.Bytes {
		t.Errorf("%d bytes of the tower are there", a.Stored(tower))
	}
}
