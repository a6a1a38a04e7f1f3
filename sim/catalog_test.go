package sim

import (
	"testing"
	"time"

	"exo/core/cluster"
	"exo/sim/internal/world"
)

func addCard(n *world.Node, card cluster.Card, label string) *world.Call {
	return n.Submit(cluster.Command{AddCard: &cluster.AddCard{Entry: cluster.CatalogEntry{Card: card, BaseModel: label}}})
}

// readCardFile is what a node does for a hand-written card that says label.
func readCardFile(n *world.Node, card cluster.Card, label string) {
	file := &cluster.CardFile{Node: n.ID(), Digest: label}
	n.Submit(cluster.Command{AddCard: &cluster.AddCard{Entry: cluster.CatalogEntry{Card: card, BaseModel: label}, File: file}}).WantDone()
}

func removeCard(n *world.Node, card cluster.Card) *world.Call {
	return n.Submit(cluster.Command{RemoveCard: card.Model})
}

// wantLabel takes an empty label to mean no catalogue entry.
func wantLabel(t *testing.T, card cluster.Card, label string, nodes ...*world.Node) {
	t.Helper()
	for _, n := range nodes {
		if entry, _ := (cluster.Catalog{}).Find(n.View().State, card.Model); entry.BaseModel != label {
			t.Fatalf("%s lists %s as %q, want %q", n.Name, card.Model, entry.BaseModel, label)
		}
	}
}

func TestCustomCardReachesEveryNodeAndOutlivesThemAll(t *testing.T) {
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b")
	addCard(nodes[0], left, "mine").WantDone()
	wantLabel(t, left, "mine", nodes...)

	for _, n := range nodes {
		n.Crash()
	}
	nodes = append(nodes, w.Add("z"))
	w.StartAll()
	wantLabel(t, left, "mine", nodes...)

	removeCard(nodes[2], left).WantDone()
	removeCard(nodes[1], left).Want(cluster.NotFound)
	wantLabel(t, left, "", nodes...)
	addCard(nodes[1], left, "again").WantDone()
	wantLabel(t, left, "again", nodes...)
	addCard(nodes[1], cluster.Card{Model: "org/hollow"}, "").Want(cluster.Invalid)
}

func TestCustomCardsOfBothSidesMergeWhenASplitHeals(t *testing.T) {
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b", "c")
	a, c, disputed := nodes[0], nodes[2], world.Model("disputed", 1<<30)
	addCard(a, left, "old").WantDone()
	w.Isolate(a)
	w.Run(10 * time.Second)

	removeCard(a, left).WantDone()
	addCard(c, tiny, "new").WantDone()
	addCard(c, disputed, "once").WantDone()
	addCard(a, disputed, "once").WantDone()
	addCard(a, disputed, "twice").WantDone()
	wantLabel(t, left, "old", c)

	w.Heal()
	w.Settle()
	wantLabel(t, left, "", nodes...)
	wantLabel(t, tiny, "new", nodes...)
	wantLabel(t, disputed, "twice", nodes...)
}

func TestCustomCardFileCountsOnlyWhenItChanges(t *testing.T) {
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b")
	a, b := nodes[0], nodes[1]
	readCardFile(a, left, "first")
	readCardFile(b, left, "second")
	readCardFile(a, left, "first")
	wantLabel(t, left, "second", nodes...)

	removeCard(a, left).WantDone()
	readCardFile(b, left, "second")
	wantLabel(t, left, "", nodes...)

	for _, edit := range []string{"edited", "first"} {
		readCardFile(a, left, edit)
		wantLabel(t, left, edit, nodes...)
	}
}

func TestLoadingOnDemandKeepsToACardsBackends(t *testing.T) {
	w := world.New(t, 1)
	a, forMacs := w.Cluster("a")[0], left
	forMacs.Backends = []cluster.Backend{cluster.Metal}
	a.AddModel(left)
	addCard(a, forMacs, "for Macs").WantDone()
	refused := a.Chat(world.Chat{Model: left, Answer: 3})
	w.Await(refused)
	wantContains(t, refused.Err.Reason, "runs only on")

	removeCard(a, left).WantDone()
	w.Run(time.Second)
	w.WantWhole(time.Minute, a.Chat(world.Chat{Model: left, Answer: 3}))
}
