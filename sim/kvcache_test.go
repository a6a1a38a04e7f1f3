package sim

import (
	"testing"
	"time"

	"exo/core/cluster"
	"exo/sim/internal/world"
)

func withKVBits(card cluster.Card, bits int) cluster.Command {
	return cluster.Command{Place: &cluster.Place{Card: card, Reuse: true, Options: cluster.Options{KVBits: bits}}}
}

func TestALongContextFitsOnlyQuantizedAndStaysSoThroughRecovery(t *testing.T) {
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b", "c")
	client, card := nodes[0], tiny
	card.KVWidth = 4096 // With this context, 55 GiB at 16 bits and 17 GiB at 4.
	options := cluster.Options{Context: 240_000}
	client.PlaceWith(card, 1, options).Want(cluster.NoFit)

	options.KVBits = 4
	id := client.ServeWith(card, 1, options)
	streams := chats(client, card, 2, 100)
	w.Receive(10, streams...)
	lost := client.Rank(id, 1).Node()
	if lost == client {
		lost = client.Rank(id, 0).Node()
	}
	lost.Crash()

	w.WantWhole(time.Minute, streams...)
	for rank := range 2 {
		if runner := client.Rank(id, rank); runner.KVBits != 4 || runner.Node() == lost {
			t.Fatalf("rank %d has %d bits on %s", rank, runner.KVBits, runner.Node().Name)
		}
	}
}

func TestOtherKVBitsReplaceTheInstance(t *testing.T) {
	w := world.New(t, 1)
	a := w.Cluster("a")[0]
	plain := a.Serve(tiny, 1)
	if id := a.Submit(withKVBits(tiny, 16)).WantDone(); id != plain {
		t.Fatalf("asking for the default made %s", id)
	}
	quantized := a.Submit(withKVBits(tiny, 8)).WantDone()
	if id := a.Submit(withKVBits(tiny, 0)).WantDone(); id != quantized || id == plain {
		t.Fatalf("asking for any bits gave %s, after %s and %s", id, plain, quantized)
	}
	id := a.Submit(withContext(tiny, 512)).WantDone()
	w.Settle()
	if len(a.View().State.Instances) != 1 || a.Rank(id, 0).KVBits != 8 {
		t.Fatalf("another context left %d bits, in %+v", a.Rank(id, 0).KVBits, a.View().State.Instances)
	}

	embedder := other
	embedder.Kind = cluster.EmbeddingModel
	wantError(t, a.Submit(withKVBits(embedder, 8)), cluster.Invalid, "has no KV cache")
	wantError(t, a.Submit(withKVBits(tiny, 5)), cluster.Invalid, "must be 4, 8 or 16, not 5")
}

func TestOnlyInstancesWithTheSameKVBitsAreLinked(t *testing.T) {
	p := linked(t)
	serve := func(bits int) []cluster.InstanceID {
		return []cluster.InstanceID{p.client.PlaceWith(tiny, 1, cluster.Options{KVBits: bits}).WantDone()}
	}
	quantized := serve(8)
	wantError(t, p.client.Link("mixed", []cluster.InstanceID{p.prefill}, quantized), cluster.Invalid, "have 16 and 8 bits")
	p.client.Link("plain", []cluster.InstanceID{p.prefill}, serve(16)).Want("")
	p.client.Link("quantized", serve(8), quantized).Want("")
}
