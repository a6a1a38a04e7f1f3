package placement

import (
	"cmp"
	"math"
	"slices"

	"exo/core/wire"
)

// reservedTokens is how much context each shard keeps room for.
const reservedTokens = 4096

// cost returns the memory that layers [start, end) take on a node.
func cost(card wire.Card, start, end int) int64 {
	bytes := (card.Bytes-card.EdgeBytes)*int64(end-start)/int64(card.Layers) + cacheCost(card, end-start)
	if start == 0 || card.EdgesEverywhere {
		bytes += card.EdgeBytes
	}
	return bytes
}

// cacheCost returns the memory that is reserved for the KV cache of so many layers.
func cacheCost(card wire.Card, layers int) int64 {
	const bytesPerNumber = 2
	if card.Embeds {
		return 0
	}
	tokens := min(cmp.Or(card.ContextLength, reservedTokens), reservedTokens)
	return int64(layers) * int64(card.KVWidth) * int64(tokens) * bytesPerNumber
}

// stage returns the shard of a pipeline that has layers [start, end).
func stage(card wire.Card, start, end int) wire.Shard {
	return wire.Shard{StartLayer: start, EndLayer: end, Bytes: cost(card, start, end), CacheBytes: cacheCost(card, end-start)}
}

// splitLayers gives each rank layers in proportion to its free memory, moving the cuts as little as it
// must to make them legal and to fit every rank. It returns nil if no cuts do.
func splitLayers(card wire.Card, ranks []Node) []wire.Shard {
	var free int64
	for _, node := range ranks {
		free += max(node.Free, 0)
	}
	if free < card.Bytes {
		return nil
	}
	ideal := shares(card, ranks)
	bounds := slices.Concat([]int{0}, card.Cuts, []int{card.Layers})

	// best[r][b] is the best way for the ranks before r to end at bounds[b].
	type way struct{ moved, from int }
	const impossible = math.MaxInt
	best := make([][]way, len(ranks)+1)
	for r := range best {
		best[r] = slices.Repeat([]way{{moved: impossible}}, len(bounds))
	}
	best[0][0].moved = 0
	idealEnd := 0
	for r, node := range ranks {
		idealEnd += ideal[r]
		for from, before := range best[r] {
			if before.moved == impossible {
				continue
			}
			for to := from + 1; to < len(bounds) && cost(card, bounds[from], bounds[to]) <= node.Free; to++ {
				if moved := before.moved + max(bounds[to]-idealEnd, idealEnd-bounds[to]); moved < best[r+1][to].moved {
					best[r+1][to] = way{moved, from}
				}
			}
		}
	}

	to := len(bounds) - 1
	if best[len(ranks)][to].moved == impossible {
		return nil
	}
	shards := make([]wire.Shard, len(ranks))
	for r := range slices.Backward(ranks) {
		from := best[r+1][to].from
		shards[r] = stage(card, bounds[from], bounds[to])
		to = from
	}
	return shards
}

// shares divides the layers by the largest remainder method. Ties go to the lower rank.
func shares(card wire.Card, ranks []Node) []int {
	weights := make([]int64, len(ranks))
	var total int64
	for r, node := range ranks {
		room := node.Free
		if r == 0 || card.EdgesEverywhere {
			room -= card.EdgeBytes
		}
		weights[r] = max(room, 1)
		total += weights[r]
	}

	layers, left := make([]int, len(ranks)), card.Layers
	order := make([]int, len(ranks))
	for r, weight := range weights {
		layers[r] = int(int64(card.Layers) * weight / total)
		left -= layers[r]
		order[r] = r
	}
	remainder := func(r int) int64 { return int64(card.Layers) * weights[r] % total }
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(remainder(b), remainder(a)) })
	for _, r := range order[:left] {
		layers[r]++
	}
	return layers
}
