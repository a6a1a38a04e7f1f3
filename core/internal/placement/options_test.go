package placement

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"exo/core/cluster"
)

// divisible has 32 GiB of layers, 2 GiB of embeddings and, with 2 KV heads, 1 GiB of cache.
func divisible() cluster.Card {
	card := model(32, 34)
	card.EdgeBytes, card.KVWidth = 2*gib, 4096
	card.Dimensions = []cluster.Dimension{
		{Name: "attention heads", Size: 12, Group: 1, Rule: cluster.Evenly},
		{Name: "KV heads", Size: 2, Group: 1, Rule: cluster.Repeated},
		{Name: "MLP channels", Size: 256, Group: 64, Rule: cluster.Roughly},
	}
	return card
}

// reservations shows each rank's memory, and the part of it that is for the cache.
func reservations(shards []cluster.Shard, err error) string {
	if err != nil {
		return err.Error()
	}
	var parts []string
	for _, shard := range shards {
		parts = append(parts, fmt.Sprintf("%s %s (%s)", shard.Node, size(shard.Bytes), size(shard.CacheBytes)))
	}
	return strings.Join(parts, ", ")
}

func TestMemoryAndErrorsUnderOptions(t *testing.T) {
	with := func(change func(*cluster.Card)) cluster.Card { return changed(divisible(), change) }
	tensor, draft := cluster.Options{Tensor: true}, changed(model(4, 3), func(c *cluster.Card) { c.KVWidth = 4096 })
	for name, c := range map[string]struct {
		card     cluster.Card
		options  cluster.Options
		nodes    []Node
		minNodes int
		want     string
	}{
		"whole if it fits":      {divisible(), tensor, mesh(40, 40), 1, "A 35.0 GiB (1.0 GiB)"},
		"halves and embeddings": {divisible(), tensor, mesh(20, 24), 1, "B 19.5 GiB (512 MiB), A 19.5 GiB (512 MiB)"},
		"KV heads repeated":     {divisible(), tensor, mesh(12, 12, 12, 12), 3, "C 11.5 GiB (512 MiB), D 11.5 GiB (512 MiB)"},
		"the larger part":       {with(func(c *cluster.Card) { c.Dimensions[2].Size = 320 }), tensor, mesh(24, 24), 2, "B 22.7 GiB (512 MiB)"},
		"a latent cache": {
			with(func(c *cluster.Card) { c.Dimensions = c.Dimensions[:1] }), tensor, mesh(24, 24), 2, "B 20.0 GiB (1.0 GiB)",
		},
		"one node too small": {
			divisible(), tensor, mesh(30, 19), 1,
			"m needs 19.5 GiB on each of 2 nodes with its cache, and free memory is 30.0 GiB on A, 19.0 GiB on B: B is 512 MiB short; a tensor split gives every node the same share",
		},
		"room only on an illegal number": {
			divisible(), tensor, mesh(16, 16, 16), 1,
			"16.0 GiB on C: B is 3.5 GiB short; m has 2 KV heads, which 3 nodes cannot share; a tensor split of it takes 2 or 4 nodes",
		},
		"too few groups": {
			divisible(), tensor, mesh(9, 9, 9, 9, 9, 9), 6,
			"m has 256 MLP channels in quantized groups of 64, which 6 nodes cannot share; a tensor split of it takes 2 or 4 nodes",
		},
		"no legal number": {
			with(func(c *cluster.Card) { c.Dimensions[0].Size = 1 }), tensor, mesh(40), 1, "which 2 nodes cannot share; it has no tensor split",
		},
		"only a card": {
			with(func(c *cluster.Card) { c.Dimensions, c.SupportsTensor = nil, true }), tensor, mesh(40, 40), 2, "needs its files, or the hub",
		},
		"an untested family": {model(4, 4), tensor, mesh(40, 40), 2, `models of type "llama" cannot be split that way yet`},

		"embeddings on every stage": {
			with(func(c *cluster.Card) { c.EdgesEverywhere = true }), cluster.Options{}, mesh(20, 20), 2, "A 18.5 GiB (512 MiB), B 18.5 GiB (512 MiB)",
		},

		"a draft takes layers off rank 0": {divisible(), cluster.Options{Draft: &draft}, mesh(20, 20), 1, "A 19.6 GiB (576 MiB), B 18.6 GiB (576 MiB)"},
		"a draft beside a tensor shard": {
			divisible(), cluster.Options{Tensor: true, Draft: &draft}, mesh(20, 24), 1, "B 22.6 GiB (640 MiB), A 19.5 GiB (512 MiB)",
		},
		"no room for the draft": {
			divisible(), cluster.Options{Draft: &draft}, mesh(36), 1, "38.1 GiB with its cache and its draft, and free memory is 36.0 GiB on A: 2.1 GiB short; weights of about 31.9 GiB would fit, in place of 34.0 GiB",
		},
	} {
		if got := reservations(place(c.card, c.options, c.nodes, c.minNodes)); !strings.HasSuffix(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

// cabled joins pairs of nodes, such as "AB". A device is named after its own node and the other.
func cabled(nodes []Node, pairs ...string) []Node {
	for _, pair := range pairs {
		back := pair[1:] + pair[:1]
		for _, ends := range [][2]string{{pair, back}, {back, pair}} {
			node := &nodes[ends[0][0]-'A']
			node.RDMA = append(node.RDMA, cluster.RDMAPort{Device: ends[0], Domain: ends[0], Peer: ends[1]})
		}
	}
	return nodes
}

func TestEachRankIsToldItsCablesAndItsCoordinator(t *testing.T) {
	rdma := cluster.Options{RDMA: true}
	shards, err := place(model(30, 3), rdma, cabled(mesh(8, 8, 8), "AB", "BC", "AC"), 3)
	if err != nil {
		t.Fatal(err)
	}
	for rank, want := range [][]string{{"", "AB", "AC", "0.0.0.0"}, {"BA", "", "BC", "10.0.1.0"}, {"CA", "CB", "", "10.0.2.0"}} {
		if got := slices.Concat(shards[rank].Devices, []string{shards[rank].Coordinator}); !slices.Equal(got, want) {
			t.Errorf("rank %d: got %q, want %q", rank, got, want)
		}
	}
	if shards, _ = place(model(30, 3), rdma, cabled(mesh(8, 8), "AB"), 2); shards[0].Coordinator != "10.0.1.0" {
		t.Errorf("rank 0 is known by one address, and listens on %s", shards[0].Coordinator)
	}
}

func TestRDMAErrors(t *testing.T) {
	for want, nodes := range map[string][]Node{
		"no node has RDMA":     mesh(8, 8, 8),
		"RDMA is on in 2 of 3": cabled(mesh(8, 8, 8), "AB"),
		"at most 2 all reach each other over RDMA: no Thunderbolt cable joins A and C": cabled(mesh(8, 8, 8), "AB", "BC"),
	} {
		if _, err := place(model(30, 3), cluster.Options{RDMA: true}, nodes, 3); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
