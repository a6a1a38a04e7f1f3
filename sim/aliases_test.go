package sim

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"exo/core/cluster"
	"exo/sim/internal/world"
)

func setAlias(n *world.Node, name string, card cluster.Card) *world.Call {
	return n.Submit(cluster.Command{Alias: &cluster.Alias{Name: name, Spec: &cluster.AliasSpec{Model: card.Model}}})
}

func removeAlias(n *world.Node, name string) *world.Call {
	return n.Submit(cluster.Command{Alias: &cluster.Alias{Name: name}})
}

func wantMeaning(t *testing.T, name string, model cluster.ModelID, nodes ...*world.Node) {
	t.Helper()
	for _, n := range nodes {
		if got := n.View().Resolve(nil, name); got != model {
			t.Fatalf("on %s, %s means %s, want %s", n.Name, name, got, model)
		}
	}
}

func TestAliasOutlivesItsMasterAndARestartOfAll(t *testing.T) {
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b")
	setAlias(nodes[0], "GPT-4o", tiny).WantDone()
	wantMeaning(t, "gpt-4O:latest", tiny.Model, nodes...)

	nodes[0].Master().Crash()
	w.Run(10 * time.Second)
	for _, n := range nodes {
		if n.Up() {
			wantMeaning(t, "gpt-4o", tiny.Model, n)
			setAlias(n, "gpt-4o", left).WantDone()
			n.Crash()
		}
	}
	nodes = append(nodes, w.Add("z"))
	w.StartAll()
	wantMeaning(t, "gpt-4o", left.Model, nodes...)

	removeAlias(nodes[2], "gpt-4o:latest").WantDone()
	removeAlias(nodes[1], "gpt-4o").Want(cluster.NotFound)
	wantMeaning(t, "gpt-4o", "gpt-4o", nodes...)
}

func TestAliasesOfBothSidesMergeWhenASplitHeals(t *testing.T) {
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b", "c")
	a, c := nodes[0], nodes[2]
	setAlias(a, "old", tiny).WantDone()
	setAlias(a, "kept", tiny).WantDone()
	w.Isolate(a)
	w.Run(10 * time.Second)

	removeAlias(a, "old").WantDone()
	setAlias(c, "kept", left).WantDone()
	setAlias(c, "disputed", tiny).WantDone()
	setAlias(a, "disputed", tiny).WantDone()
	setAlias(a, "disputed", left).WantDone()
	wantMeaning(t, "old", tiny.Model, c)

	w.Heal()
	w.Settle()
	wantMeaning(t, "old", "old", nodes...)
	wantMeaning(t, "kept", left.Model, nodes...)
	wantMeaning(t, "disputed", left.Model, nodes...)
}

func TestAliasHidesNoModelAndFormsNoChain(t *testing.T) {
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b")
	a := nodes[0]
	nodes[1].AddModel(left)
	w.Run(time.Second)
	setAlias(a, string(left.Model), tiny).Want(cluster.Conflict)
	setAlias(a, string(left.Model), left).WantDone()

	setAlias(a, "ping", cluster.Card{Model: "pong"}).WantDone()
	setAlias(a, "pong", cluster.Card{Model: "ping"}).WantDone()
	wantMeaning(t, "ping", "pong", nodes...)
}

func TestAliasesAreBounded(t *testing.T) {
	w := world.New(t, 1)
	a := w.Cluster("a")[0]
	for _, name := range []string{"", "two words", "-flag", "twice:latest:latest", strings.Repeat("x", 201)} {
		setAlias(a, name, tiny).Want(cluster.Invalid)
	}
	long := &cluster.AliasSpec{Model: tiny.Model, System: strings.Repeat("x", cluster.MaxAliasBytes), Stop: []string{"x"}}
	a.Submit(cluster.Command{Alias: &cluster.Alias{Name: "long", Spec: long}}).Want(cluster.Invalid)

	for i := range 256 {
		setAlias(a, fmt.Sprint("name", i), tiny).WantDone()
	}
	setAlias(a, "another", tiny).Want(cluster.Invalid)
	setAlias(a, "name0", left).WantDone()
	removeAlias(a, "name1").WantDone()
	setAlias(a, "another", tiny).WantDone()
}
