// Package placement decides which nodes run which part of a model. All its arithmetic is in
// integers, and every tie has a rule, so any master gives the same answer.
package placement

import (
	"cmp"
	"fmt"
	"slices"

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
	RDMA    []wire.RDMAPort
	// Required nodes are all given a shard.
	Required bool
}

func (n Node) label() string { return cmp.Or(n.Name, n.Node.Short()) }

// A request is what is to be placed.
type request struct {
	card wire.Card
	wire.Options
	minNodes int
}

// Place returns shards on at least minNodes nodes, complete but for their ports.
//
// It prefers fewer nodes, because every hop is paid for again on every token; then nodes that have
// the files; then nodes with more memory. If nothing fits, the error says what is short.
func Place(card wire.Card, options wire.Options, nodes []Node, minNodes int) (_ []wire.Shard, err error) {
	required := countRequired(nodes)
	r := request{card, options, max(minNodes, required, 1)}
	if r.RDMA {
		if nodes, err = withRDMA(nodes, r.minNodes); err != nil {
			return nil, err
		}
	}
	groups := slices.Concat(r.cliques(nodes, byFiles), r.cliques(nodes, byMemory))
	groups = slices.DeleteFunc(groups, func(group []Node) bool { return countRequired(group[:min(required, len(group))]) < required })
	if required > 0 && len(groups) == 0 {
		return nil, fmt.Errorf("the nodes that were asked for do not %s", r.connected(nodes))
	}
	for _, size := range r.sizes() {
		for _, group := range groups {
			if len(group) < size {
				continue
			}
			// Rank 0 holds more than its share, so it is the one with most memory.
			if shards := r.fit(slices.SortedFunc(slices.Values(group[:size]), byMemory)); shards != nil {
				return shards, nil
			}
		}
	}
	return nil, r.explain(nodes, groups)
}

func countRequired(nodes []Node) (count int) {
	for _, node := range nodes {
		if node.Required {
			count++
		}
	}
	return count
}

// sizes returns the numbers of ranks that the request allows, ascending.
func (r request) sizes() (sizes []int) {
	if !r.Tensor {
		for size := 1; size <= len(r.card.Cuts)+1; size++ {
			sizes = append(sizes, size)
		}
	} else if legal := r.card.TensorRanks(); len(legal) > 0 {
		sizes = slices.Concat([]int{1}, legal)
	}
	return slices.DeleteFunc(sizes, func(size int) bool { return size < r.minNodes || (r.RDMA && size > maxRDMARanks) })
}

// fit returns the shards of these ranks, or nil if they lack the memory.
func (r request) fit(ranks []Node) (shards []wire.Shard) {
	ranks[0].Free -= r.draft().Bytes
	if r.Tensor && len(ranks) > 1 {
		shards = splitTensors(r.card, ranks)
	} else {
		shards = splitLayers(r.card, ranks)
	}
	if shards != nil {
		r.complete(shards, ranks)
	}
	return shards
}

// complete gives shards their nodes and addresses, and rank 0 the draft.
func (r request) complete(shards []wire.Shard, ranks []Node) {
	draft := r.draft()
	shards[0].Bytes += draft.Bytes
	shards[0].CacheBytes += draft.CacheBytes
	for rank, node := range ranks {
		previous := ranks[(rank+len(ranks)-1)%len(ranks)]
		shards[rank].Member, shards[rank].IP = node.Member, previous.Reaches[node.Node]
	}
	if r.RDMA && len(ranks) > 1 {
		cable(shards, ranks)
	}
}

// draft returns what the draft model, if there is one, adds to rank 0.
func (r request) draft() wire.Shard {
	if r.Draft == nil {
		return wire.Shard{}
	}
	return wire.Shard{Bytes: cost(*r.Draft, 0, r.Draft.Layers), CacheBytes: cacheCost(*r.Draft, r.Draft.Layers)}
}

func byMemory(a, b Node) int { return cmp.Or(cmp.Compare(b.Free, a.Free), cmp.Compare(a.Node, b.Node)) }

func byFiles(a, b Node) int { return cmp.Or(cmp.Compare(b.OnDisk, a.OnDisk), byMemory(a, b)) }

func requiredFirst(a, b Node) int { return countRequired([]Node{b}) - countRequired([]Node{a}) }

// cliques grows, from each node in turn, a group whose members all reach each other. Every prefix
// of a group is such a group too. Ranks watch each other directly, so a bare ring would not do.
func (r request) cliques(nodes []Node, preference func(a, b Node) int) [][]Node {
	nodes = slices.SortedFunc(slices.Values(nodes), func(a, b Node) int { return cmp.Or(requiredFirst(a, b), preference(a, b)) })
	var groups [][]Node
	for _, seed := range nodes {
		group := []Node{seed}
		for _, node := range nodes {
			apart := func(other Node) bool { return !r.reaches(node, other) || !r.reaches(other, node) }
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

func (r request) reaches(from, to Node) bool {
	return from.Reaches[to.Node] != "" && (!r.RDMA || from.device(to) != "")
}

// TransferType returns the type in which hidden states travel. Runners on a CPU compute in float32,
// and rounding their output would make a split model answer differently from a whole one.
func TransferType(card wire.Card, backends []wire.Backend) wire.DType {
	if slices.Contains(backends, wire.CPU) || card.DType == "" {
		return wire.Float32
	}
	return card.DType
}
