package placement

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"exo/core/wire"
)

// tensorShard returns what each of so many ranks takes. All are promised as much as the largest needs.
func tensorShard(card wire.Card, ranks int) wire.Shard {
	layers, cache := card.Bytes-card.EdgeBytes, cacheCost(card, card.Layers)
	var ownLayers, ownCache int64
	for _, d := range card.Dimensions {
		share := func(bytes int64) int64 { return (bytes/int64(d.Size) + 1) * int64(d.Share(ranks)) }
		if d.Rule == wire.Repeated {
			ownCache = max(ownCache, min(share(cache), cache))
		} else {
			ownLayers = max(ownLayers, share(layers))
		}
	}
	if ownCache == 0 {
		ownCache = cache // Latent attention has no KV heads to divide.
	}
	// A layer is read whole before it is cut. That much also covers routers and norms, which are never cut.
	reading := layers / int64(card.Layers)
	return wire.Shard{EndLayer: card.Layers, Bytes: card.EdgeBytes + ownLayers + reading + ownCache, CacheBytes: ownCache}
}

// splitTensors gives each rank a part of every layer. It returns nil if some rank has no room for one.
func splitTensors(card wire.Card, ranks []Node) []wire.Shard {
	shard := tensorShard(card, len(ranks))
	if slices.ContainsFunc(ranks, func(node Node) bool { return node.Free < shard.Bytes }) {
		return nil
	}
	return slices.Repeat([]wire.Shard{shard}, len(ranks))
}

// indivisible says why so many ranks cannot split the card's tensors, and how many can.
func indivisible(card wire.Card, ranks int) error {
	d, found := card.Obstacle(ranks)
	if !found {
		return fmt.Errorf("%s cannot be split by tensor over more than %d nodes", card.Model, wire.MaxTensorRanks)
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
