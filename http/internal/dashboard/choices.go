package dashboard

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"exo/core"
	"exo/core/cluster"
	"exo/http/internal/manage"
	"exo/http/overview"
)

// A modelChoice is a model, with its fit and state on this cluster.
type modelChoice struct {
	manage.Model
	Fit                 overview.Fit
	State               core.Condition
	Downloaded, Adapter bool
}

func (o modelChoice) ID() cluster.ModelID { return o.Card.Model }

func (o modelChoice) Can(capability string) bool {
	return slices.Contains(o.Capabilities, capability) || (capability == "code" && strings.Contains(strings.ToLower(string(o.ID())), "coder"))
}

var capabilityLabels = map[string]string{
	"rerank": "reranking", "transcription": "speech to text", "image_gen": "image generation", "image_edit": "image editing",
}

// CapabilityLabels names the capabilities as the search does.
func (o modelChoice) CapabilityLabels() (labels []string) {
	for _, capability := range o.Capabilities {
		if capability != "thinking_toggle" {
			labels = append(labels, cmp.Or(capabilityLabels[capability], capability))
		}
	}
	return labels
}

// modelChoices returns the known models that keep accepts, each with its fit.
func (d *Dashboard) modelChoices(view core.View, keep func(modelChoice) bool) (modelChoices []modelChoice) {
	states := map[cluster.ModelID]core.Condition{}
	for instance, spec := range view.State.Specs() {
		if states[spec.Card.Model] != core.Ready {
			states[spec.Card.Model] = view.Condition(instance.ID)
		}
	}
	for _, model := range d.cluster.Models(view) {
		o := modelChoice{Model: model, State: states[model.Card.Model]}
		stored, downloaded := view.StoredCard(o.ID())
		if o.Downloaded, o.Adapter = downloaded, stored.Kind == cluster.LoRAAdapter; keep(o) {
			o.Fit = manage.CheckFit(view, model)
			modelChoices = append(modelChoices, o)
		}
	}
	return modelChoices
}

// A pick is a recommendation.
type pick struct {
	modelChoice
	Title, Reason string
}

// readingSpeed is about how fast people read, in tokens a second.
const readingSpeed = 8

func (d *Dashboard) picks(*http.Request) ([]pick, error) {
	choices := d.modelChoices(d.cluster.Node.View(), func(o modelChoice) bool { return o.Can("text") && !o.Adapter })
	choices = slices.DeleteFunc(choices, func(o modelChoice) bool { return o.Fit.Verdict != overview.Fits })
	slices.SortStableFunc(choices, func(a, b modelChoice) int { return cmp.Compare(b.Card.Bytes, a.Card.Bytes) })
	var picks []pick
	choose := func(title, reason string, from []modelChoice, suits func(modelChoice) bool) {
		i := slices.IndexFunc(from, suits)
		if i >= 0 && !slices.ContainsFunc(picks, func(p pick) bool { return p.ID() == from[i].ID() }) {
			picks = append(picks, pick{from[i], title, reason})
		}
	}
	smallest := slices.Clone(choices)
	slices.Reverse(smallest)
	anyModel := func(modelChoice) bool { return true }
	usable := func(capability string) func(modelChoice) bool {
		return func(o modelChoice) bool {
			return o.Can(capability) && (o.Fit.Speed == 0 || o.Fit.Speed >= readingSpeed/2)
		}
	}
	choose("Quickest start", "The smallest download. It shows that everything works, but it is not clever.", smallest, anyModel)
	choose("Everyday", "The largest that should write as fast as you read.", choices, func(o modelChoice) bool { return o.Fit.Speed >= readingSpeed })
	choose("Coding", "The largest for code that runs well here.", choices, usable("code"))
	choose("Reasoning", "The largest that runs well here and thinks before it answers.", choices, usable("thinking"))
	choose("Largest", "The most that this cluster can hold, however slowly it runs.", choices, anyModel)
	return picks, nil
}
