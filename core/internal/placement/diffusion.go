package placement

import (
	"slices"

	"exo/core/cluster"
)

// An image model's reserves are for an image of 1024x1024, which mflux computes in float32.
const (
	// imageTokens are the image's and the prompt's.
	imageTokens = 4096 + 512
	// vaeBytes is four arrays of 256 channels at full size, which a residual block holds at once.
	vaeBytes = 4 * 256 * 1024 * 1024 * 4
)

func diffusionReserves(card cluster.Card) Reserves {
	step := int64(card.HiddenSize) * imageTokens * numbersPerChannel * 4
	if card.Kind == cluster.ImageEditor {
		step *= 2 // The original has as many tokens again.
	}
	// The VAE runs between steps. A model that is smaller than those arrays has a narrower one.
	return Reserves{Tokens: imageTokens, Working: runnerBytes + step, Leading: max(min(vaeBytes, card.Bytes)-step, 0)}
}

// placeDiffusion reserves no keys and values unless there are stages, as only their patch steps keep any.
func placeDiffusion(r Request, nodes []Node) (Plan, error) {
	uncached := r
	uncached.Tokens = 0
	plan, err := findBest(uncached, nodes)
	if slices.ContainsFunc(plan.Shards, func(shard cluster.Shard) bool { return shard.StartLayer > 0 }) {
		return findBest(r, nodes)
	}
	return plan, err
}
