package dispatch

import (
	"fmt"
	"slices"

	"exo/core/cluster"
	"exo/core/inference"
)

// filterMultimodal keeps a request with images away from text-only instances, by removing them from
// p.ready. It returns a reason to refuse the request if none is left. If the images are only in the history
// and no instance is multimodal, the request goes ahead without them.
func (o *Owner) filterMultimodal(r *request, state cluster.State, p *availability) (reason string) {
	question := r.Prompt.LastUserTurn()
	if needed := question >= 0 && len(r.Prompt.Messages[question].Images) > 0; !needed && (!p.multimodal || !r.Prompt.HasImages()) {
		return ""
	}
	textOnly := fmt.Sprintf("%s reads only text, and no images", r.Model)
	// Refuse now, instead of after a text-only model has loaded.
	if card, stored := o.peers.StoredCard(state, r.Model); (p.instances > 0 && !p.multimodal) || (p.instances == 0 && stored && card.Kind != cluster.MultimodalModel) {
		return textOnly
	}
	wasReady := len(p.ready) > 0
	p.ready = slices.DeleteFunc(p.ready, func(a *cluster.Assignment) bool { return state.Spec(a.Instance).Card.Kind != cluster.MultimodalModel })
	if wasReady && len(p.ready) == 0 && !p.starting {
		return textOnly
	}
	return ""
}

// supportedBy returns the prompt without any images that the model cannot take.
func supportedBy(card cluster.Card, prompt inference.Prompt) inference.Prompt {
	if card.Kind == cluster.MultimodalModel || !prompt.HasImages() {
		return prompt
	}
	return prompt.WithoutImages()
}
