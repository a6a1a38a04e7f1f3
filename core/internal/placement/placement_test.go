package placement

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"exo/core/cluster"
)

const gib = 1 << 30

func model(layers int, gibs int64) cluster.Card {
	card := cluster.Card{Model: "m", Family: "llama", Layers: layers, Bytes: gibs * gib}
	for cut := 1; cut < layers; cut++ {
		card.Cuts = append(card.Cuts, cut)
	}
	return card
}

// mesh returns nodes A, B, ... that all reach each other, with so many GiB free.
func mesh(free ...int64) []Node {
	nodes := make([]Node, len(free))
	for i := range nodes {
		nodes[i] = Node{Member: cluster.Member{Node: cluster.NodeID(rune('A' + i))}, Free: free[i] * gib, Reaches: map[cluster.NodeID]cluster.Path{}}
		for j := range nodes {
			nodes[i].Reaches[cluster.NodeID(rune('A'+j))] = cluster.Path{IP: fmt.Sprintf("10.0.%d.%d", i, j)}
		}
	}
	return nodes
}

// place reserves the usual cache, and no working space.
func place(card cluster.Card, options cluster.Options, nodes []Node, minNodes int) ([]cluster.Shard, error) {
	plan, err := Place(Request{Card: card, Options: options, Reserves: Reserves{Tokens: usualTokens}, MinNodes: minNodes}, nodes)
	return plan.Shards, err
}

func layout(shards []cluster.Shard, err error) string {
	if err != nil {
		return err.Error()
	}
	var parts []string
	for _, shard := range shards {
		parts = append(parts, fmt.Sprintf("%s:%d", shard.Node, shard.EndLayer-shard.StartLayer))
	}
	return strings.Join(parts, " ")
}

func changed[T any](value T, change func(*T)) T {
	change(&value)
	return value
}

func TestPlace(t *testing.T) {
	holding := func(i int, gibs int64) []Node {
		return changed(mesh(24, 20, 16), func(n *[]Node) { (*n)[i].OnDisk = gibs * gib })
	}
	withoutAB := changed(mesh(24, 20, 16), func(n *[]Node) { delete((*n)[1].Reaches, "A") })
	whole := changed(model(40, 30), func(c *cluster.Card) { c.Cuts = nil })
	for name, c := range map[string]struct {
		card     cluster.Card
		nodes    []Node
		minNodes int
		want     string
	}{
		"fewer nodes before files":    {model(40, 18), holding(2, 18), 1, "A:40"},
		"around a one-way link":       {model(40, 30), withoutAB, 1, "A:24 C:16"},
		"at the nearest legal cut":    {changed(model(40, 30), func(c *cluster.Card) { c.Cuts = []int{10, 20, 30} }), mesh(24, 20), 1, "A:20 B:20"},
		"rank 0 holds the head":       {changed(model(20, 30), func(c *cluster.Card) { c.EdgeBytes = 10 * gib }), mesh(16, 16), 1, "A:5 B:15"},
		"the cache needs room too":    {changed(model(32, 16), func(c *cluster.Card) { c.KVWidth = 2048 }), mesh(16, 16), 1, "A:16 B:16"},
		"a large layer":               {changed(model(4, 16), func(c *cluster.Card) { c.LayerBytes = []int64{10 * gib, 2 * gib, 2 * gib, 2 * gib} }), mesh(10, 10), 1, "A:1 B:3"},
		"a shorter context":           {changed(model(32, 16), func(c *cluster.Card) { c.KVWidth = 8192 }), mesh(17), 1, "1.0 GiB short; a context of about 1536 tokens would fit, in place of 4096"},
		"another backend":             {changed(model(4, 4), func(c *cluster.Card) { c.Backends = []cluster.Backend{cluster.Metal} }), mesh(8), 1, "m runs only on [MlxMetal], which no node has"},
		"too little memory":           {model(40, 61), mesh(24, 20, 16), 1, "m needs 61.0 GiB with its cache, and free memory is 24.0 GiB on A, 20.0 GiB on B, 16.0 GiB on C: 1.0 GiB short; weights of about 60.0 GiB would fit, in place of 61.0 GiB"},
		"layers that do not divide":   {model(5, 20), mesh(10, 10), 1, "no split into whole layers fits them"},
		"a rank too small for one":    {model(6, 50), mesh(100, 2, 2), 3, "no split into whole layers fits them"},
		"more nodes than layers":      {model(3, 4), mesh(8, 8, 8, 8), 4, "at most 3 stages, not 4"},
		"more nodes than there are":   {model(40, 4), mesh(8), 2, "2 nodes were asked for, and the cluster has 1 that can run models"},
		"more nodes than are linked":  {model(40, 4), withoutAB, 3, "at most 2 all reach each other over IPv4"},
		"memory out of reach":         {model(40, 50), withoutAB, 1, "only 2 of these nodes all reach each other over IPv4"},
		"a family that is not split":  {whole, mesh(24, 20), 1, `; models of type "llama" cannot be split yet`},
		"asked to split it even so":   {whole, mesh(64, 64), 2, `runs on one node only: models of type "llama" cannot be split yet`},
		"no node that can run models": {model(4, 4), nil, 1, "no node of the cluster can run m"},
	} {
		shards, err := place(c.card, cluster.Options{}, c.nodes, c.minNodes)
		if got := layout(shards, err); got != c.want && (err == nil || !strings.HasSuffix(got, c.want)) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestEachRankListensWhereItsPredecessorReachesIt(t *testing.T) {
	shards, _ := place(model(30, 3), cluster.Options{}, mesh(8, 8, 8), 3)
	if got := []string{shards[0].IP, shards[1].IP, shards[2].IP}; !slices.Equal(got, []string{"10.0.2.0", "10.0.0.1", "10.0.1.2"}) {
		t.Fatalf("got %v", got)
	}
}

func TestHiddenStatesAreNotRoundedBesideACPU(t *testing.T) {
	card := cluster.Card{DType: cluster.BFloat16}
	if mixed, gpus := TransferType(card, []cluster.Backend{cluster.Metal, cluster.CPU}), TransferType(card, []cluster.Backend{cluster.Metal, cluster.CUDA}); mixed != cluster.Float32 || gpus != cluster.BFloat16 {
		t.Fatalf("got %s and %s", mixed, gpus)
	}
}

func TestAPlacementIsWholeLegalAndIndependentOfOrder(t *testing.T) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		card := model(rapid.IntRange(1, 80).Draw(t, "layers"), rapid.Int64Range(1, 100).Draw(t, "size"))
		card.EdgeBytes = card.Bytes / 10
		every := rapid.IntRange(1, 4).Draw(t, "cut every")
		card.Cuts = slices.DeleteFunc(card.Cuts, func(cut int) bool { return cut%every != 0 })
		nodes := mesh(rapid.SliceOfN(rapid.Int64Range(0, 64), 1, 8).Draw(t, "free")...)
		minNodes := rapid.IntRange(1, len(nodes)).Draw(t, "min nodes")

		shards, err := place(card, cluster.Options{}, nodes, minNodes)
		if again := layout(place(card, cluster.Options{}, rapid.Permutation(nodes).Draw(t, "order"), minNodes)); again != layout(shards, err) {
			t.Fatalf("got both %q and %q", again, layout(shards, err))
		}
		if err != nil {
			return
		}
		next := 0
		for _, shard := range shards {
			legal := shard.EndLayer == card.Layers || slices.Contains(card.Cuts, shard.EndLayer)
			if shard.StartLayer != next || shard.EndLayer <= next || !legal || shard.Bytes > nodes[shard.Node[0]-'A'].Free {
				t.Fatalf("bad shard %+v in %s", shard, layout(shards, nil))
			}
			next = shard.EndLayer
		}
		if next != card.Layers || len(shards) < minNodes {
			t.Fatalf("%s is not the whole model on %d nodes", layout(shards, nil), minNodes)
		}
	})
}
