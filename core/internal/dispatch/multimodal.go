package dispatch

import (
	"fmt"
	"slices"

	"exo/core/cluster"
	"exo/core/inference"
)

// filterMultimodal says why the images of a request's question would go unseen, or nothing if they would not.
// Such a request is refused rather than answered from its text alone. It leaves only those of the
// ready instances that see, unless the request can do without and no instance sees.
func (o *Owner) filterMultimodal(r *request, state cluster.State, p *availability) (reason string) {
	question := r.Prompt.LastUserTurn()
	if needed := question >= 0 && len(r.Prompt.Messages[question].Images) > 0; !needed && (!p.multimodal || !r.Prompt.HasImages()) {
		return ""
	}
	textOnly := fmt.Sprintf("%s reads only text, and no images", r.Model)
	// Waiting for such a model to download and load would change nothing.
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

// supportedBy returns a prompt as a model can read it.
func supportedBy(card cluster.Card, prompt inference.Prompt) inference.Prompt {
	if card.Kind == cluster.MultimodalModel || !prompt.HasImages() {
		return prompt
	}
	return prompt.WithoutImages()
}
