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

// An offer is a model, as this cluster could serve it.
type offer struct {
	manage.Model
	Fit                   overview.Fit
	State                 core.Condition
	Downloaded, Favourite bool
}

func (o offer) ID() cluster.ModelID { return o.Card.Model }

func (o offer) Can(capability string) bool {
	return slices.Contains(o.Capabilities, capability) || (capability == "code" && strings.Contains(strings.ToLower(string(o.ID())), "coder"))
}

// offers weighs the known models that a filter keeps.
func (d *Dashboard) offers(view core.View, keep func(offer) bool) (offers []offer) {
	states := map[cluster.ModelID]core.Condition{}
	for instance, spec := range view.State.Specs() {
		if states[spec.Card.Model] != core.Ready {
			states[spec.Card.Model] = view.Condition(instance.ID)
		}
	}
	for _, model := range d.cluster.Models(view) {
		o := offer{Model: model, State: states[model.Card.Model]}
		if _, o.Downloaded = view.StoredCard(o.ID()); keep(o) {
			o.Fit = manage.Weigh(view, model)
			offers = append(offers, o)
		}
	}
	return offers
}

// A pick is a recommendation.
type pick struct {
	offer
	Title, Reason string
}

// readingSpeed is about what people can follow, in tokens a second.
const readingSpeed = 8

func (d *Dashboard) picks(*http.Request) ([]pick, error) {
	offers := d.offers(d.cluster.Node.View(), func(o offer) bool { return o.Can("text") })
	offers = slices.DeleteFunc(offers, func(o offer) bool { return o.Fit.Verdict != overview.Fits })
	slices.SortStableFunc(offers, func(a, b offer) int { return cmp.Compare(b.Card.Bytes, a.Card.Bytes) })
	var picks []pick
	choose := func(title, reason string, from []offer, suits func(offer) bool) {
		i := slices.IndexFunc(from, suits)
		if i >= 0 && !slices.ContainsFunc(picks, func(p pick) bool { return p.ID() == from[i].ID() }) {
			picks = append(picks, pick{from[i], title, reason})
		}
	}
	smallest := slices.Clone(offers)
	slices.Reverse(smallest)
	whichever := func(offer) bool { return true }
	usable := func(capability string) func(offer) bool {
		return func(o offer) bool { return o.Can(capability) && (o.Fit.Speed == 0 || o.Fit.Speed >= readingSpeed/2) }
	}
	choose("Quickest start", "The smallest download. It shows that everything works, but it is not clever.", smallest, whichever)
	choose("Everyday", "The largest that should write as fast as you read.", offers, func(o offer) bool { return o.Fit.Speed >= readingSpeed })
	choose("Coding", "The largest for code that runs well here.", offers, usable("code"))
	choose("Reasoning", "The largest that runs well here and thinks before it answers.", offers, usable("thinking"))
	choose("Largest", "The most that this cluster can hold, however slowly it runs.", offers, whichever)
	return picks, nil
}
