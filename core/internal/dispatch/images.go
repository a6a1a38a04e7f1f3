package dispatch

import (
	"fmt"

	"exo/core/cluster"
	"exo/core/inference"
)

// checkKind returns why a request does not suit its model's kind, such as a chat with a diffusion model, or
// else nothing. Checking here avoids loading gigabytes first.
func (o *Owner) checkKind(r *request, card cluster.Card, stored bool, state cluster.State, settled bool) string {
	placed := false
	for _, spec := range state.Specs() {
		if spec.Card.Model == r.Model {
			card, placed = spec.Card, true
		}
	}
	switch image := r.Prompt.ImageRequest; {
	case !stored && !placed:
	case wrongTask(card, r.Prompt.Task) != "":
		return wrongTask(card, r.Prompt.Task)
	case image == nil && card.Kind.Diffusion() && r.Prompt.Task != inference.Load:
		return fmt.Sprintf("%s makes images, and no text", r.Model)
	case image != nil && !card.Kind.Diffusion():
		return fmt.Sprintf("%s does not make images", r.Model)
	case image != nil && card.Kind == cluster.ImageEditor && image.Original == nil:
		return fmt.Sprintf("%s only edits images: give it one", r.Model)
	case image != nil && card.Kind != cluster.ImageEditor && image.Original != nil:
		return fmt.Sprintf("%s cannot edit images", r.Model)
	case card.Kind.Diffusion() && settled && !placed && !r.sent && !o.anyImageNode(state):
		return cluster.ImageModelsDisabled(r.Model).Error()
	}
	return ""
}

func (o *Owner) anyImageNode(state cluster.State) bool {
	for peer := range o.peers.Members(state) {
		if peer.Status.Profile.Has(cluster.ImageGenerationFeature) {
			return true
		}
	}
	return false
}
