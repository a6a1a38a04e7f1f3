package core

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"exo/core/cluster"
)

// Adapted splits a resolved name into the model to run and the adapter to apply, which may be none. The name
// is a model's, an adapter's, or BASE+ADAPTER. An error is a [*cluster.StatusError].
func (v View) Adapted(catalog cluster.Catalog, name cluster.ModelID) (cluster.ModelID, *cluster.Card, error) {
	base, adapterName, both := strings.Cut(string(name), "+")
	if both {
		name = v.ResolveModel(catalog, adapterName)
	}
	adapter, _ := v.StoredCard(name)
	switch {
	case both && adapter.Kind != cluster.LoRAAdapter:
		return "", nil, &cluster.StatusError{Code: cluster.NotFound, Reason: fmt.Sprintf("no node has a LoRA adapter %q", name)}
	case both:
		return v.ResolveModel(catalog, base), &adapter, nil
	case adapter.Kind != cluster.LoRAAdapter:
		return name, nil, nil
	}
	if model, found := v.BaseOf(adapter); found {
		return model.Model, &adapter, nil
	}
	reason := fmt.Sprintf("%s is a LoRA adapter for %s, which no node has: pull that, or name a model for it, as in MODEL+%[1]s",
		name, cmp.Or(adapter.Base, "an unnamed model"))
	return "", nil, &cluster.StatusError{Code: cluster.NotFound, Reason: reason}
}

// BaseOf returns the version of an adapter's base that the cluster runs it on: one that is loaded, or else
// the very one that it names, or else any.
func (v View) BaseOf(adapter cluster.Card) (cluster.Card, bool) {
	var loaded, stored []cluster.Card
	for _, spec := range v.State.Specs() {
		loaded = append(loaded, spec.Card)
	}
	for _, local := range v.Models() {
		stored = append(stored, local.Card)
	}
	for _, cards := range [][]cluster.Card{loaded, stored} {
		cards = slices.DeleteFunc(cards, func(card cluster.Card) bool { return !adapter.Adapts(card) })
		if i := slices.IndexFunc(cards, func(card cluster.Card) bool { return card.Model == adapter.Base }); i >= 0 {
			return cards[i], true
		} else if len(cards) > 0 {
			return slices.MinFunc(cards, func(a, b cluster.Card) int { return cmp.Compare(a.Model, b.Model) }), true
		}
	}
	return cluster.Card{}, false
}

// AsServed returns the card that clients are shown: for an adapter, its base's under the adapter's name.
func (v View) AsServed(card cluster.Card) cluster.Card {
	if card.Kind != cluster.LoRAAdapter {
		return card
	}
	base, found := v.BaseOf(card)
	if !found {
		return card
	}
	base.Model, base.Base, base.Bytes = card.Model, base.Model, card.Bytes
	return base
}
