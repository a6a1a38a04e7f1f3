package placement

import (
	"slices"

	"exo/core/wire"
)

// branches reports whether so many ranks form two pipelines, for a guided model's positive and
// negative prompt. The second runs backwards through the ranks, so that the last stages are neighbours.
func (s *search) branches(ranks int) bool { return s.Card.UsesCFG && ranks%2 == 0 }

// mirrored orders nodes, given by memory, so that each stage falls to two that are alike.
func mirrored(nodes []int) []int {
	ranks := make([]int, len(nodes))
	for stage := range len(nodes) / 2 {
		ranks[stage], ranks[len(nodes)-1-stage] = nodes[2*stage], nodes[2*stage+1]
	}
	return ranks
}

// splitBranches cuts both pipelines alike. It returns nil if they do not fit.
func (s *search) splitBranches(ranks []int) []wire.Shard {
	rooms := make([]int64, len(ranks)/2)
	for stage := range rooms {
		rooms[stage] = min(s.room(ranks[stage], stage == 0), s.room(ranks[len(ranks)-1-stage], stage == 0))
	}
	shards := s.cutNear(ends(shares(s.Card.Layers, rooms)), rooms)
	for _, shard := range slices.Backward(shards) {
		shards = append(shards, shard)
	}
	return shards
}
