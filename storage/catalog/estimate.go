package catalog

import (
	"cmp"
	"slices"
	"strings"

	"exo/core/cluster"
)

// The most common sizes, for values that only config.json has.
const (
	defaultKVHeads     = 8
	defaultHeadWidth   = 128
	defaultLatentWidth = 512 + 64
)

// latentTypes use multi-head latent attention, which caches one vector for all heads.
var latentTypes = []string{"deepseek_v3", "deepseek_v32", "glm4_moe_lite", "glm_moe_dsa", "kimi_k2", "kimi_k25"}

// estimate fills in what a placement preview needs and a TOML card lacks. It offers no split that depends
// on config.json: no tensor parallelism, and no pipeline for Gemma 4, whose layers may share a KV cache.
func estimate(card cluster.Card) cluster.Card {
	card.KVWidth = 2 * cmp.Or(card.KVHeads, defaultKVHeads) * defaultHeadWidth
	if slices.Contains(latentTypes, card.Family) {
		card.KVWidth = defaultLatentWidth
	}
	if card.Family != "" && !strings.HasPrefix(card.Family, "gemma4") {
		for layer := 1; layer < card.Layers; layer++ {
			card.Cuts = append(card.Cuts, layer)
		}
	}
	return card
}
