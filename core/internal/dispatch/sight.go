package dispatch

import (
	"cmp"
	"fmt"
	"slices"

	"exo/core/wire"
)

// blindness says why the images of a request's question would go unseen, or nothing if they would not.
// Such a request is refused rather than answered from its text alone. It leaves only those of the
// ready instances that see, unless the request can do without and no instance sees.
func (o *Owner) blindness(r *request, state wire.State, p *prospects) (reason string) {
	question := r.Prompt.Question()
	if needed := question >= 0 && len(r.Prompt.Messages[question].Images) > 0; !needed && (!p.sees || !r.Prompt.HasImages()) {
		return ""
	}
	textOnly := fmt.Sprintf("%s reads only text, and no images", r.Model)
	// Waiting for such a model to download and load would change nothing.
	if card, shelved := o.peers.Shelved(state, r.Model); (p.instances > 0 && !p.sees) || (p.instances == 0 && shelved && !card.Sees) {
		return textOnly
	}
	p.ready = slices.DeleteFunc(p.ready, func(a *wire.Assignment) bool {
		if !state.Wish(a.Instance).Card.Sees {
			reason = textOnly
			return true
		}
		for _, shard := range a.Shards {
			if peer, ok := o.peers.Alive(shard.Member); ok && !peer.Reading.Profile.Has(wire.ReadsImages) {
				reason = fmt.Sprintf("%s runs on node %s, whose release of exo reads no images", r.Model, cmp.Or(peer.Reading.Profile.Name, peer.Node.Short()))
				return true
			}
		}
		return false
	})
	if len(p.ready) > 0 || p.starting {
		return ""
	}
	return reason
}

// shownTo returns a prompt as a model can read it.
func shownTo(card wire.Card, prompt wire.Prompt) wire.Prompt {
	if card.Sees || !prompt.HasImages() {
		return prompt
	}
	return prompt.WithoutImages()
}
