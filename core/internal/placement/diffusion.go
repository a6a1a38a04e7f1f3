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
		step *= 2 // The input image doubles the tokens.
	}
	// The VAE runs between steps, so it reuses their buffers. A small model has a smaller VAE.
	return Reserves{Tokens: imageTokens, Working: runnerBytes + step, Leading: max(min(vaeBytes, card.Bytes)-step, 0)}
}

// placeDiffusion reserves a KV cache only for a pipeline, since only its patch steps keep one.
func placeDiffusion(r Request, nodes []Node) (Plan, error) {
	uncached := r
	uncached.Tokens = 0
	plan, err := findBest(uncached, nodes)
	if slices.ContainsFunc(plan.Shards, func(shard cluster.Shard) bool { return shard.StartLayer > 0 }) {
		return findBest(r, nodes)
	}
	return plan, err
}
