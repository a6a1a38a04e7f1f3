package dispatch

import (
	"fmt"
	"time"

	"exo/core/cluster"
	"exo/core/inference"
	"exo/core/wire"
)

const (
	// imageBytesPerSecond is the slowest link on which an image arrives before it would be resent.
	imageBytesPerSecond = 1 << 20
	// resentImageBytes keeps a retransmission well below the message limit.
	resentImageBytes = wire.MaxMessageBytes / 4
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

func imageBytes(outputs ...inference.Output) (bytes int) {
	for _, output := range outputs {
		if output.Image != nil {
			bytes += len(output.Image.Data)
		}
	}
	return bytes
}

// transit is how long the images among some outputs may take to arrive.
func transit(outputs []inference.Output) time.Duration {
	return time.Duration(imageBytes(outputs...)) * time.Second / imageBytesPerSecond
}

// capToMessage returns as many outputs as fit one message. The rest are resent later.
func capToMessage(outputs []inference.Output) []inference.Output {
	bytes := 0
	for i, output := range outputs {
		if bytes += imageBytes(output); bytes >= resentImageBytes {
			return outputs[:i+1]
		}
	}
	return outputs
}
