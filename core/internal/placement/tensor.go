package placement

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"exo/core/cluster"
)

// tensorShare returns the largest share of the layers' bytes that any of the ranks gets.
func (s *search) tensorShare(bytes int64, ranks int) (most int64) {
	for _, d := range s.Card.Dimensions {
		if d.Rule != cluster.Repeated {
			most = max(most, share(bytes, d, ranks))
		}
	}
	return most
}

func share(bytes int64, d cluster.Dimension, ranks int) int64 {
	return (bytes/int64(d.Size) + 1) * int64(d.Share(ranks))
}

// tensorShard returns the shard of each rank. All reserve as much as the largest needs.
func (s *search) tensorShard(ranks int) cluster.Shard {
	layers := s.Card.Layers
	cache := s.cache(layers) // Latent attention has no KV heads to divide.
	for _, d := range s.Card.Dimensions {
		if d.Rule == cluster.Repeated {
			cache = min(share(cache, d, ranks), cache)
		}
	}
	// A layer is loaded whole before it is sliced. That much also covers routers and norms, which are
	// replicated.
	var largestLayer int64
	for layer := range layers {
		largestLayer = max(largestLayer, s.weights[layer+1]-s.weights[layer])
	}
	return cluster.Shard{EndLayer: layers, Bytes: s.fixed(true) + s.tensorShare(s.weights[layers], ranks) + largestLayer + cache, CacheBytes: cache}
}

// tensorSizes returns the numbers of ranks, ascending, over which the request allows a tensor split.
func (s *search) tensorSizes() []int {
	if !s.Tensor && !s.Either {
		return nil
	}
	return slices.DeleteFunc(s.Card.TensorRanks(), func(size int) bool { return size < s.MinNodes || (s.RDMA && size > maxRDMARanks) })
}

// tryTensorSplits tries each group's best nodes that have the capacity, and every set in a small cluster.
// The order of ranks does not matter, except that rank 0 holds the draft model.
func (s *search) tryTensorSplits(groups [][]int) {
	sizes := slices.DeleteFunc(s.tensorSizes(), func(size int) bool { return size > len(s.nodes) })
	if len(sizes) > 0 && len(s.nodes) <= exhaustiveNodes {
		groups = slices.Concat(groups, s.everyGroup())
	}
	required := countRequired(s.nodes)
	for _, size := range sizes {
		bytes := s.tensorShard(size).Bytes
		for _, group := range groups {
			fitting := slices.DeleteFunc(slices.Clone(group), func(i int) bool { return s.nodes[i].Free < bytes })
			if len(fitting) < size {
				continue
			}
			ranks := slices.Sorted(slices.Values(fitting[:size]))
			if s.nodes[ranks[0]].Free >= bytes+s.draft.Bytes && s.required(ranks...) == required && (s.Tensor || !s.shareAMachine(ranks)) {
				s.add(candidate{ranks: ranks, tensor: true, time: s.tensorTime(ranks, 1)})
			}
		}
	}
}

func (s *search) everyGroup() [][]int {
	groups := [][]int{{}}
	for i := range s.nodes {
		for _, group := range groups {
			if s.joins(group, i) {
				groups = append(groups, append(slices.Clip(group), i))
			}
		}
	}
	return groups
}

// indivisible explains why this number of ranks cannot split the card's tensors, and which numbers can.
func indivisible(card cluster.Card, ranks int) error {
	d, found := card.Indivisible(ranks)
	if !found {
		return fmt.Errorf("%s cannot be split by tensor over more than %d nodes", card.Model, cluster.MaxTensorRanks)
	}
	text := fmt.Sprintf("%s has %d %s", card.Model, d.Size, d.Name)
	if d.Group > 1 {
		text += fmt.Sprintf(" in quantized groups of %d", d.Group)
	}
	text += fmt.Sprintf(", which %d nodes cannot share", ranks)
	var legal []string
	for _, count := range card.TensorRanks() {
		legal = append(legal, strconv.Itoa(count))
	}
	if len(legal) == 0 {
		return fmt.Errorf("%s; it has no tensor split", text)
	}
	return fmt.Errorf("%s; a tensor split of it takes %s nodes", text, strings.Join(legal, " or "))
}
