package sim

import (
	"strings"
	"testing"
	"time"

	"exo/core/cluster"
	"exo/core/effect"
	"exo/sim/internal/world"
)

func adapterFor(base cluster.ModelID) cluster.Card {
	return cluster.Card{Model: "local/pirate", Kind: cluster.LoRAAdapter, Base: base, Bytes: world.GiB, Layers: 1, Stamp: "stamp"}
}

func TestRankZerosNodeFetchesAnAdapterWhileOtherRequestsGoAhead(t *testing.T) {
	w, adapter := world.New(t, 1), adapterFor(tiny.Model)
	nodes := w.Cluster("a", "b", "c", "keeper")
	id := nodes[0].Serve(tiny, 2)
	first := nodes[0].Rank(id, 0).Node()
	keeper := nodes[3]
	if first == keeper {
		keeper = nodes[2]
	}
	keeper.AddModel(adapter)
	w.Settle()

	adapted := keeper.Chat(world.Chat{Model: tiny, Adapter: adapter.AsAdapter(), Answer: 100})
	w.WantWhole(time.Second, keeper.Chat(world.Chat{Model: tiny, Answer: 2}))
	if adapted.Tokens > 0 {
		t.Fatal("the adapter came too soon to show anything")
	}
	w.Receive(25, adapted)
	if first.Copied(adapter) != adapter.Bytes {
		t.Fatalf("rank 0's node copied %d bytes", first.Copied(adapter))
	}

	first.Crash()
	w.WantWhole(time.Minute, adapted)
	w.WantEvent(effect.EventResume, "")
}

func TestARequestFailsIfItsAdapterCannotBeFetched(t *testing.T) {
	w := world.New(t, 1)
	n := w.Cluster("a")[0]
	n.Serve(tiny, 1)
	n.FailDownloads("404")
	lost := n.Chat(world.Chat{Model: tiny, Adapter: adapterFor(tiny.Model).AsAdapter(), Answer: 5})
	w.Await(lost)
	if !strings.Contains(lost.Err.Reason, "cannot fetch the adapter") {
		t.Fatalf("it ended as %s: %q", lost.Ending, lost.Err.Reason)
	}
	w.WantWhole(time.Second, chats(n, tiny, 1, 5)...)
}

func TestAnAdapterRunsOnTheLoadedVersionOfItsBase(t *testing.T) {
	w := world.New(t, 1)
	n := w.Cluster("a")[0]
	original, quantized := world.Model("maker/Tide-1B", world.GiB), world.Model("mlx-community/tide-1b-4bit", world.GiB)
	adapter := adapterFor(original.Model)
	want := func(name, base cluster.ModelID) {
		t.Helper()
		w.Settle()
		got, applied, err := n.View().Adapted(nil, name)
		if got != base || (err == nil) != (base != "") || (err == nil && applied.Model != adapter.Model) {
			t.Fatalf("%s runs on %q with %v (%v), not on %q", name, got, applied, err, base)
		}
	}
	n.AddModel(adapter)
	n.AddModel(world.Model("rival/Tide-1B", world.GiB))
	n.AddModel(world.Model("maker/Tide-1B-Instruct", world.GiB))
	want(adapter.Model, "")
	want("rival/tide-1b+local/Pirate", "rival/Tide-1B")
	want("rival/Tide-1B+maker/Tide-1B-Instruct", "")
	n.AddModel(quantized)
	want(adapter.Model, quantized.Model)
	n.AddModel(original)
	want(adapter.Model, original.Model)
	n.Serve(quantized, 1)
	want(adapter.Model, quantized.Model)
}
