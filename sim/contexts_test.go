package sim

import (
	"testing"
	"time"

	"exo/core/cluster"
	"exo/sim/internal/world"
)

func withContext(card cluster.Card, tokens int) cluster.Command {
	return cluster.Command{Place: &cluster.Place{Card: card, Reuse: true, Options: cluster.Options{Context: tokens, Limited: true}}}
}

func TestAnotherContextReplacesTheInstanceAndIsEnforced(t *testing.T) {
	w := world.New(t, 1)
	a := w.Cluster("a", "b")[0]
	card := tiny
	card.ContextLength, card.KVWidth = 1<<20, 4096
	a.ServeWith(card, 2, cluster.Options{Draft: &other})

	var id cluster.InstanceID
	for _, tokens := range []int{512, 16384} {
		id = a.Submit(withContext(card, tokens)).WantDone()
		w.Settle()
		view := a.View()
		if len(view.State.Instances) != 1 || a.Rank(id, 1).Card.ContextLength != tokens || view.Loaded()[0].Card.ContextLength != tokens {
			t.Fatalf("for %d tokens, the instances are %+v", tokens, view.State.Instances)
		}
		if view.State.Spec(id).Draft == nil {
			t.Fatal("the draft was dropped")
		}
	}

	runner := a.Rank(id, 0)
	if again := a.Submit(withContext(card, 16384)).WantDone(); again != id {
		t.Fatalf("asking again made %s", again)
	}
	a.Submit(withContext(card, 1<<20)).Want(cluster.NoFit)
	wantError(t, a.Submit(withContext(card, 2_000_000)), cluster.Invalid, "cannot be given one of 2000000")
	w.Settle()
	wantAlive(t, runner)
}

func TestASpecThatOnlyKeepsMemoryHasTheModelsLimit(t *testing.T) {
	w := world.New(t, 1)
	a := w.Cluster("a")[0]
	card := tiny
	card.ContextLength = 8192
	if id := a.ServeWith(card, 1, cluster.Options{Context: 512}); a.Rank(id, 0).Card.ContextLength != 8192 {
		t.Fatalf("the limit is %d", a.Rank(id, 0).Card.ContextLength)
	}
}

func TestTheContextInMemoryIsWithinEveryRanksBudget(t *testing.T) {
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b")
	card := tiny
	card.ContextLength, card.KVWidth = 1<<20, 4096
	id := nodes[0].Serve(card, 2)
	for _, taken := range []int64{0, 12 * world.GiB} {
		nodes[1].Crowd(taken)
		w.Run(3 * time.Second)
		first, held := nodes[0].Rank(id, 0), int64(cluster.MaxContext)
		for rank, shard := range first.Assignment.Shards {
			held = min(held, first.Budget[rank]/(int64(shard.EndLayer-shard.StartLayer)*card.KVBytes(0, cluster.PlainKVBits)))
		}
		if tokens := int64(nodes[0].View().ContextInMemory(card.Model)); tokens > held || tokens < held*3/4 {
			t.Fatalf("with %d bytes taken, the budget holds %d tokens, and the estimate is %d", taken, held, tokens)
		}
	}
}
