package manage

import (
	"exo/core"
	"exo/core/cluster"
	"exo/http/overview"
)

// CheckFit says whether a model could be placed. It does not contact the hub.
func CheckFit(view core.View, model Model) overview.Fit {
	if model.LoadError != "" {
		return overview.Fit{Verdict: overview.DoesNotFit, Reason: model.LoadError}
	}
	place, fewest := &cluster.Place{Card: model.Card, MinNodes: 1, Options: cluster.Options{Either: true}}, core.Preference{Fewest: true}
	if a, err := view.Preview(place, fewest); err == nil {
		layout := overview.Layout(model.Card, a)
		return overview.Fit{Verdict: overview.Fits, Reason: "Fits now: " + layout.Split(), Speed: layout.PredictedTokensPerSecond}
	}
	for instance, spec := range view.State.Specs() {
		if spec.Card.Model == model.Card.Model && instance.Assignment != nil {
			return overview.Fit{Verdict: overview.Fits, Reason: "Loaded"}
		}
	}
	if _, err := view.Emptied().Preview(place, fewest); err != nil {
		return overview.Fit{Verdict: overview.DoesNotFit, Reason: "Does not fit: " + err.Error()}
	}
	return overview.Fit{Verdict: overview.FitsIfFreed, Reason: "Fits if memory is freed"}
}
