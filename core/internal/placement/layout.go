package placement

import (
	"fmt"
	"slices"

	"exo/core/cluster"
)

// Follow is [Place] for a layout that the caller has chosen. It returns those shards, or why they
// could not work.
func Follow(r Request, nodes []Node, layout []cluster.Pin) (Plan, error) {
	pinned, err := r.pinnedNodes(nodes, layout)
	if err != nil {
		return Plan{}, err
	}
	if r.Card.Kind.Diffusion() && !slices.ContainsFunc(layout, func(pin cluster.Pin) bool { return pin.StartLayer > 0 }) {
		r.Tokens = 0 // As in [placeDiffusion].
	}
	s, ranks := newSearch(r, nodes), make([]int, len(layout))
	for rank, pin := range layout {
		ranks[rank] = slices.IndexFunc(s.nodes, func(node Node) bool { return node.Node == pin.Node })
	}
	shards, err := s.pinnedShards(layout)
	if err != nil {
		return Plan{}, err
	}
	plan := s.plan(ranks, shards, r.Tensor && len(ranks) > 1)
	for rank, node := range pinned {
		if need := shards[rank].Bytes; need > node.Free {
			return Plan{}, fmt.Errorf("rank %d of %s needs %s with its cache, and free memory is %s on %s: %s short",
				rank, r.Card.Model, size(need), size(node.Free), node.label(), size(need-node.Free))
		}
	}
	return plan, nil
}

func (r Request) pinnedNodes(nodes []Node, layout []cluster.Pin) (ranks []Node, err error) {
	for _, pin := range layout {
		named := func(node Node) bool { return node.Node == pin.Node }
		i := slices.IndexFunc(nodes, named)
		if i < 0 {
			return nil, NoSuchWorker(pin.Node)
		}
		if r.Card.Kind.Diffusion() && !nodes[i].ImageModels {
			return nil, fmt.Errorf("%w, and %s does not", cluster.ImageModelsDisabled(r.Card.Model), nodes[i].label())
		}
		if !r.runsOn(nodes[i]) {
			return nil, fmt.Errorf("%s runs only on %v, which %s does not have", r.Card.Model, r.Card.Backends, nodes[i].label())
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

func (s *search) pinnedShards(layout []cluster.Pin) (shards []cluster.Shard, err error) {
	card := s.Card
	if s.Tensor && len(layout) > 1 {
		if !slices.Contains(card.TensorRanks(), len(layout)) {
			return nil, indivisible(card, len(layout))
		}
		return slices.Repeat([]cluster.Shard{s.tensorShard(len(layout))}, len(layout)), nil
	}
	if s.branches(len(layout)) && layout[len(layout)-1].StartLayer == 0 {
		return s.pinnedBranches(layout)
	}
	return s.pinnedStages(layout)
}

func (s *search) pinnedStages(layout []cluster.Pin) (shards []cluster.Shard, err error) {
	card, next := s.Card, 0
	for rank, pin := range layout {
		switch last := rank == len(layout)-1; {
		case pin.StartLayer != next || pin.EndLayer <= next || (last && pin.EndLayer != card.Layers):
			return nil, fmt.Errorf("the ranks must share the %d layers of %s in order, and rank %d has [%d, %d)",
				card.Layers, card.Model, rank, pin.StartLayer, pin.EndLayer)
		case !last && !slices.Contains(card.Cuts, pin.EndLayer):
			return nil, fmt.Errorf("%s cannot be cut at layer %d", card.Model, pin.EndLayer)
		}
		shards, next = append(shards, s.stage(next, pin.EndLayer)), pin.EndLayer
	}
	return shards, nil
}

// NoSuchWorker refuses a node that a caller has named.
func NoSuchWorker(id cluster.NodeID) error {
	return fmt.Errorf("the cluster has no node %.40q that can run models", id)
}
