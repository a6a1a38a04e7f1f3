package host

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"exo/core/wire"
	"exo/http"
	"exo/native/engine"
	"exo/storage/catalog"
)

const cardsInterval = 5 * time.Second

func (h *Host) catalog() http.Catalog {
	return http.Catalog{
		BuiltIn: catalog.BuiltIn(), ImageModels: h.settings.ImageModels,
		Loadable: engine.CheckLoadable, Proven: engine.WithProvenSplits, Search: h.search,
	}
}

func (h *Host) search(ctx context.Context, query string, limit int) (results []http.Found, _ error) {
	found, err := h.models.Search(ctx, query, limit)
	for _, model := range found {
		results = append(results, http.Found(model))
	}
	return results, err
}

// LoadableCard returns the card that lookUp finds, with what the model's listing adds. It refuses a
// model that no runner could load, and without a look-up if the listing shows that.
func LoadableCard(state wire.State, model wire.ModelID, lookUp func() (wire.Card, error)) (wire.Card, error) {
	listing, _ := catalog.BuiltIn().Find(state, model)
	if err := engine.CheckLoadable(listing); err != nil {
		return wire.Card{}, &wire.Refusal{Code: wire.Invalid, Reason: err.Error()}
	}
	card, err := lookUp()
	if err != nil {
		return card, err
	}
	if err := engine.CheckLoadable(wire.Listing{Card: card}); err != nil {
		return wire.Card{}, &wire.Refusal{Code: wire.Invalid, Reason: err.Error()}
	}
	return catalog.BuiltIn().Restrict(state, card), nil
}

// watchCards offers the cluster the hand-written cards, and logs each problem once while it lasts.
func (h *Host) watchCards() {
	var logged []string
	offer := func() {
		cards, problems := catalog.ReadCustom(h.settings.CustomCards)
		problems = append(problems, h.offerCards(cards)...)
		var current []string
		for _, problem := range problems {
			if current = append(current, problem.Error()); !slices.Contains(logged, problem.Error()) && h.background.Err() == nil {
				h.log.Warn("skipping a model card", "error", problem)
			}
		}
		logged = current
	}
	offer()
	h.every(cardsInterval, offer)
}

func (h *Host) offerCards(cards []catalog.Custom) (problems []error) {
	view := h.View()
	for _, card := range cards {
		file := wire.CardFile{Node: view.Self, Digest: card.Digest}
		if held, _ := view.State.CustomCard(card.Listing.Key()); slices.Contains(held.Files, file) {
			continue // The master would ignore it.
		}
		command := wire.Command{ID: wire.CommandID(uuid.NewString()), AddCard: &wire.AddCard{Listing: card.Listing, File: &file}}
		if _, err := h.Submit(h.background, command); err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", card.Path, err))
		}
	}
	return problems
}
