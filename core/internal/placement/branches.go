package placement

import (
	"fmt"
	"slices"

	"exo/core/cluster"
)

// branches reports whether this number of ranks forms two pipelines, one for each branch of classifier-free
// guidance. The second runs backwards through the ranks, so that the last stages are neighbours.
func (s *search) branches(ranks int) bool { return s.Card.UsesCFG && ranks%2 == 0 }

// mirrored orders nodes, sorted by memory, so that the two nodes of each stage are similar.
func mirrored(nodes []int) []int {
	ranks := make([]int, len(nodes))
	for stage := range len(nodes) / 2 {
		ranks[stage], ranks[len(nodes)-1-stage] = nodes[2*stage], nodes[2*stage+1]
	}
	return ranks
}

// splitBranches cuts both pipelines alike. It returns nil if they do not fit.
func (s *search) splitBranches(ranks []int) []cluster.Shard {
	capacities := make([]int64, len(ranks)/2)
	for stage := range capacities {
		capacities[stage] = min(s.capacity(ranks[stage], stage == 0), s.capacity(ranks[len(ranks)-1-stage], false))
	}
	return s.withMirror(s.cutNear(ends(shares(s.Card.Layers, capacities)), capacities))
}

// pinnedBranches takes two pipelines that a caller has chosen.
func (s *search) pinnedBranches(layout []cluster.Pin) ([]cluster.Shard, error) {
	for rank, pin := range layout {
		if twin := layout[len(layout)-1-rank]; twin.StartLayer != pin.StartLayer || twin.EndLayer != pin.EndLayer {
			return nil, fmt.Errorf("in two pipelines of %s, ranks %d and %d must have the same layers", s.Card.Model, rank, len(layout)-1-rank)
		}
	}
	shards, err := s.pinnedStages(layout[:len(layout)/2])
	return s.withMirror(shards), err
}

// withMirror adds the second pipeline, which has no text encoder and no VAE.
func (s *search) withMirror(shards []cluster.Shard) []cluster.Shard {
	for stage, shard := range slices.Backward(shards) {
		shard.Bytes += s.fixed(false) - s.fixed(stage == 0)
		shards = append(shards, shard)
	}
	return shards
}
