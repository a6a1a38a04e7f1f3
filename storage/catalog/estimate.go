package catalog

import (
	"cmp"
	"slices"
	"strings"

	"exo/core/cluster"
)

// The commonest sizes, which stand in for those that only config.json has.
const (
	defaultKVHeads     = 8
	defaultHeadWidth   = 128
	defaultLatentWidth = 512 + 64
)

// latentTypes cache one vector for all heads.
var latentTypes = []string{"deepseek_v3", "deepseek_v32", "glm4_moe_lite", "glm_moe_dsa", "kimi_k2", "kimi_k25"}

// estimate adds what a preview needs and a card does not say. It offers no split that depends on the
// configuration: none by tensor, and no pipeline of Gemma 4, whose layers may share their cache.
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
