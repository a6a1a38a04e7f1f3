package manage

import (
	"exo/core"
	"exo/core/cluster"
	"exo/http/overview"
)

// A Fit says whether the cluster could serve a model.
type Fit struct {
	// Verdict is "fits", "tight" if memory has to be freed first, or "unfit".
	Verdict string `json:"verdict"`
	Reason  string `json:"reason"`
	// Speed is predicted for the fewest nodes, or zero.
	Speed float64 `json:"predicted_tokens_per_second"`
}

// Weigh asks placement about a model, with no request to the hub.
func Weigh(view core.View, model Model) Fit {
	if model.Obstacle != "" {
		return Fit{Verdict: "unfit", Reason: model.Obstacle}
	}
	place, fewest := &cluster.Place{Card: model.Card, MinNodes: 1, Options: cluster.Options{Either: true}}, core.Preference{Fewest: true}
	if a, err := view.Preview(place, fewest); err == nil {
		layout := overview.Layout(model.Card, a)
		return Fit{Verdict: "fits", Reason: "Fits now: " + layout.Split(), Speed: layout.PredictedTokensPerSecond}
	}
	for instance, spec := range view.State.Specs() {
		if spec.Card.Model == model.Card.Model && instance.Assignment != nil {
			return Fit{Verdict: "fits", Reason: "Loaded"}
		}
	}
	if _, err := view.Emptied().Preview(place, fewest); err != nil {
		return Fit{Verdict: "unfit", Reason: "Does not fit: " + err.Error()}
	}
	return Fit{Verdict: "tight", Reason: "Fits if memory is freed"}
}
