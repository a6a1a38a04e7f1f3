package manage

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"strings"
	"time"

	"exo/core/wire"
	"exo/http/internal/jsonio"
	"exo/http/internal/route"
)

const (
	usualResults = 20
	maxResults   = 1000
)

// Catalog is what is known of models that no node need have.
type Catalog struct {
	BuiltIn wire.Catalog
	// ImageModels are listed only if this is set.
	ImageModels bool
	// Loadable says why no runner could load a model.
	Loadable func(wire.Listing) error
	// Proven withdraws the splits that no runner can carry out.
	Proven func(wire.Card) wire.Card
	Search func(ctx context.Context, query string, limit int) ([]Found, error)
}

// Found is a model in the results of a search.
type Found struct {
	ID           string    `json:"id"`
	Author       string    `json:"author"`
	Downloads    int64     `json:"downloads"`
	Likes        int64     `json:"likes"`
	LastModified time.Time `json:"last_modified"`
	Tags         []string  `json:"tags"`
}

type addRequest struct {
	ModelID wire.ModelID `json:"model_id"`
}

// addModel keeps the labels and defaults of a model that is listed already.
func (api API) addModel(ctx context.Context, request addRequest) (any, error) {
	if request.ModelID == "" {
		return nil, malformed("body", jsonio.Invalid("model_id", "is required"))
	}
	card, err := api.cardNamedBy(ctx, "model_id", request.ModelID)
	if err != nil {
		return nil, err
	}
	model := api.Model(api.Node.View().State, card)
	model.custom = true
	_, _, err = api.submit(ctx, wire.Command{AddCard: &wire.AddCard{Listing: model.Listing}})
	return listedModel(model), err
}

func (api API) removeModel(r *http.Request) (any, error) {
	id := wire.ModelID(strings.TrimPrefix(route.Param(r, "id"), "/"))
	if id == "" {
		return nil, &jsonio.Problem{Status: http.StatusNotFound, Message: "the path names no model"}
	}
	_, _, err := api.submit(r.Context(), wire.Command{RemoveCard: id})
	return object{"message": "Model card deleted.", "model_id": id}, err
}

func (api API) searchModels(r *http.Request) (any, error) {
	query := r.URL.Query()
	limit, err := strconv.Atoi(cmp.Or(query.Get("limit"), strconv.Itoa(usualResults)))
	if err != nil || limit < 1 || limit > maxResults {
		return nil, malformed("query", jsonio.Invalid("limit", "must be from 1 to %d, not %.40q", maxResults, query.Get("limit")))
	}
	found, err := api.Catalog.Search(r.Context(), query.Get("query"), limit)
	if err != nil {
		return nil, &wire.Refusal{Code: wire.Unavailable, Reason: err.Error()}
	}
	for i := range found {
		found[i].Tags = list(found[i].Tags)
	}
	return list(found), nil
}

// estimating returns an API that falls back on a listing's figures when a model's own cannot be had.
// They are good enough for a preview, but a wish keeps its card for ever, and needs the commit.
func (api API) estimating() API {
	exact := api.Card
	api.Card = func(ctx context.Context, model wire.ModelID) (wire.Card, error) {
		card, err := exact(ctx, model)
		if err == nil {
			return card, nil
		}
		if listing, ok := api.Catalog.BuiltIn.Find(api.Node.View().State, model); ok && api.Catalog.Loadable(listing) == nil {
			card = api.Catalog.Proven(listing.Card)
			card.SupportsTensor = listing.Card.SupportsTensor // So that a refusal does not blame its type.
			return card, nil
		}
		return card, err
	}
	return api
}

func customCards(state wire.State) object {
	cards := object{}
	for _, card := range state.CustomCards {
		if card.Listing != nil {
			cards[string(card.Model)] = Model{Listing: *card.Listing, custom: true}.modelCard()
		}
	}
	return cards
}
