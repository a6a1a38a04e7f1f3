// Package placement decides which nodes run which layers of a model. All its arithmetic is in
// integers, and every tie has a rule, so any master gives the same answer.
package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"exo/core/wire"
)

// A Node is a candidate for a shard.
type Node struct {
	wire.Member
	Name    string
	Backend wire.Backend
	// Free is the memory that is not promised to another shard.
	Free int64
	// OnDisk is how many bytes of the model the node has already.
	OnDisk int64
	// Reaches gives the IPv4 address at which the node reaches each of its peers.
	Reaches map[wire.NodeID]string
}

// Place returns a pipeline on at least minNodes nodes, complete but for its ports.
//
// It prefers fewer nodes, because every hop is paid for again on every token; then nodes that have
// the files; then nodes with more memory. If nothing fits, the error says what is short.
func Place(card wire.Card, nodes []Node, minNodes int) ([]wire.Shard, error) {
	minNodes = max(minNodes, 1)
	groups := slices.Concat(cliques(nodes, byFiles), cliques(nodes, byMemory))
	for size := minNodes; size <= min(len(nodes), len(card.Cuts)+1); size++ {
		for _, group := range groups {
			if len(group) < size {
				continue
			}
			// Rank 0 also holds the embedding and the head, so it is the one with most memory.
			ranks := slices.SortedFunc(slices.Values(group[:size]), byMemory)
			if shards := split(card, ranks); shards != nil {
				return shards, nil
			}
		}
	}
	return nil, explain(card, nodes, groups, minNodes)
}

func byMemory(a, b Node) int { return cmp.Or(cmp.Compare(b.Free, a.Free), cmp.Compare(a.Node, b.Node)) }

func byFiles(a, b Node) int { return cmp.Or(cmp.Compare(b.OnDisk, a.OnDisk), byMemory(a, b)) }

// cliques grows, from each node in turn, a group whose members all reach each other. Every prefix
// of a group is such a group too. Ranks watch each other directly, so a bare ring would not do.
func cliques(nodes []Node, preference func(a, b Node) int) [][]Node {
	nodes = slices.SortedFunc(slices.Values(nodes), preference)
	var groups [][]Node
	for _, seed := range nodes {
		group := []Node{seed}
		for _, node := range nodes {
			apart := func(other Node) bool { return node.Reaches[other.Node] == "" || other.Reaches[node.Node] == "" }
			if node.Node != seed.Node && !slices.ContainsFunc(group, apart) {
				group = append(group, node)
			}
		}
		groups = append(groups, group)
		if len(group) == len(nodes) {
			break // A full mesh, which is the usual case: other seeds could only do worse.
		}
	}
	return groups
}

// TransferType returns the type in which hidden states travel. Runners on a CPU compute in float32,
// and rounding their output would make a split model answer differently from a whole one.
func TransferType(card wire.Card, backends []wire.Backend) wire.DType {
	if slices.Contains(backends, wire.CPU) || card.DType == "" {
		return wire.Float32
	}
	return card.DType
}

func explain(card wire.Card, nodes []Node, groups [][]Node, minNodes int) error {
	var widest []Node
	for _, group := range groups {
		if len(group) > len(widest) {
			widest = group
		}
	}
	switch stages := len(card.Cuts) + 1; {
	case len(nodes) == 0:
		return fmt.Errorf("no node of the cluster can run %s", card.Model)
	case minNodes > 1 && stages == 1:
		return fmt.Errorf("%s runs on one node only: models of type %q cannot be split yet", card.Model, card.Family)
	case minNodes > stages:
		return fmt.Errorf("%s splits into at most %d stages, not %d", card.Model, stages, minNodes)
	case minNodes > len(nodes):
		return fmt.Errorf("%d nodes were asked for, and the cluster has %d that can run models", minNodes, len(nodes))
	case minNodes > len(widest):
		return fmt.Errorf("%d nodes were asked for, and at most %d all reach each other over IPv4", minNodes, len(widest))
	}
	return shortage(card, nodes, widest)
}

func shortage(card wire.Card, nodes, widest []Node) error {
	nodes = slices.SortedFunc(slices.Values(nodes), byMemory)
	need := cost(card, 0, card.Layers)
	var free int64
	var each []string
	for _, node := range nodes {
		each = append(each, fmt.Sprintf("%s on %s", size(node.Free), cmp.Or(node.Name, node.Node.Short())))
		free += max(node.Free, 0)
	}
	text := fmt.Sprintf("%s needs %s with its cache, and free memory is %s", card.Model, size(need), strings.Join(each, ", "))
	switch {
	case free < need:
		return fmt.Errorf("%s: %s short", text, size(need-free))
	case len(card.Cuts) == 0:
		return fmt.Errorf("%s; models of type %q cannot be split yet", text, card.Family)
	case len(widest) < len(nodes):
		return fmt.Errorf("%s; only %d of these nodes all reach each other over IPv4", text, len(widest))
	}
	return fmt.Errorf("%s; no split into whole layers fits them", text)
}

func size(bytes int64) string {
	const mib, gib = 1 << 20, 1 << 30
	if bytes < gib {
		return fmt.Sprintf("%d MiB", (max(bytes, 0)+mib/2)/mib)
	}
	tenths := (bytes*10 + gib/2) / gib
	return fmt.Sprintf("%d.%d GiB", tenths/10, tenths%10)
}
