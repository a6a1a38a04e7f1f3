package placement

import (
	"fmt"
	"slices"

	"exo/core/wire"
)

// Follow is [Place] for a layout that the caller has chosen. It returns those shards, or why they
// could not work.
func Follow(card wire.Card, options wire.Options, nodes []Node, layout []wire.Pin) ([]wire.Shard, error) {
	r := request{card, options, len(layout)}
	ranks, err := r.pinnedNodes(nodes, layout)
	if err != nil {
		return nil, err
	}
	shards, err := r.pinnedShards(layout)
	if err != nil {
		return nil, err
	}
	r.complete(shards, ranks)
	for rank, node := range ranks {
		if need := shards[rank].Bytes; need > node.Free {
			return nil, fmt.Errorf("rank %d of %s needs %s with its cache, and free memory is %s on %s",
				rank, card.Model, size(need), size(node.Free), node.label())
		}
	}
	return shards, nil
}

func (r request) pinnedNodes(nodes []Node, layout []wire.Pin) (ranks []Node, err error) {
	for _, pin := range layout {
		named := func(node Node) bool { return node.Node == pin.Node }
		i := slices.IndexFunc(nodes, named)
		if i < 0 {
			return nil, NoSuchWorker(pin.Node)
		}
		if slices.ContainsFunc(ranks, named) {
			return nil, fmt.Errorf("%s cannot hold two ranks of one instance", nodes[i].label())
		}
		for _, other := range ranks {
			if !r.reaches(nodes[i], other) || !r.reaches(other, nodes[i]) {
				return nil, fmt.Errorf("%s and %s do not %s", other.label(), nodes[i].label(), r.connected([]Node{other, nodes[i]}))
			}
		}
		ranks = append(ranks, nodes[i])
	}
	if r.RDMA {
		_, err = withRDMA(ranks, len(ranks))
	}
	return ranks, err
}

func (r request) pinnedShards(layout []wire.Pin) (shards []wire.Shard, err error) {
	card := r.card
	if r.Tensor && len(layout) > 1 {
		if !slices.Contains(card.TensorRanks(), len(layout)) {
			return nil, indivisible(card, len(layout))
		}
		return slices.Repeat([]wire.Shard{tensorShard(card, len(layout))}, len(layout)), nil
	}
	next := 0
	for rank, pin := range layout {
		switch last := rank == len(layout)-1; {
		case pin.StartLayer != next || pin.EndLayer <= next || (last && pin.EndLayer != card.Layers):
			return nil, fmt.Errorf("the ranks must share the %d layers of %s in order, and rank %d has [%d, %d)",
				card.Layers, card.Model, rank, pin.StartLayer, pin.EndLayer)
		case !last && !slices.Contains(card.Cuts, pin.EndLayer):
			return nil, fmt.Errorf("%s cannot be cut at layer %d", card.Model, pin.EndLayer)
		}
		shards, next = append(shards, stage(card, next, pin.EndLayer)), pin.EndLayer
	}
	return shards, nil
}

// NoSuchWorker refuses a node that a caller has named.
func NoSuchWorker(id wire.NodeID) error {
	return fmt.Errorf("the cluster has no node %.40q that can run models", id)
}
