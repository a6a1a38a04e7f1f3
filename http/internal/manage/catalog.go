package manage

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"strings"
	"time"

	"exo/core"
	"exo/core/cluster"
	"exo/http/internal/jsonio"
	"exo/http/internal/relay"
	"exo/http/internal/route"
)

const (
	defaultResults = 20
	maxResults     = 1000
)

// Catalog describes models, whether or not a node has them.
type Catalog struct {
	BuiltIn cluster.Catalog
	// ImageModels are listed only if this is set.
	ImageModels bool
	// Loadable returns an error if no runner can load a model.
	Loadable func(cluster.CatalogEntry) error
	// Proven removes from a card the splits that runners do not support.
	Proven func(cluster.Card) cluster.Card
	Search func(ctx context.Context, query string, limit int) ([]HubModel, error)
}

// A HubModel is a result of a search on the hub.
type HubModel struct {
	ID           string    `json:"id"`
	Author       string    `json:"author"`
	Downloads    int64     `json:"downloads"`
	Likes        int64     `json:"likes"`
	LastModified time.Time `json:"last_modified"`
	Tags         []string  `json:"tags"`
	Format       string    `json:"format"`
}

type addRequest struct {
	ModelID cluster.ModelID `json:"model_id"`
}

// addModel keeps the labels and defaults of a model that is in the catalogue already.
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
	_, _, err = api.submit(ctx, cluster.Command{AddCard: &cluster.AddCard{Entry: model.CatalogEntry}})
	return listedModel(model), err
}

func (api API) removeModel(r *http.Request) (any, error) {
	id := cluster.ModelID(strings.TrimPrefix(route.Param(r, "id"), "/"))
	if id == "" {
		return nil, &jsonio.Problem{Status: http.StatusNotFound, Message: "the path names no model"}
	}
	_, _, err := api.submit(r.Context(), cluster.Command{RemoveCard: id})
	return object{"message": "Model card deleted.", "model_id": id}, err
}

func (api API) resolveModel(r *http.Request) (any, error) {
	names, name := relay.NamesIn(api.Node.View(), api.Catalog.BuiltIn), r.URL.Query().Get("model")
	id, err := names.Resolve(name)
	if err != nil {
		return nil, malformed("query", err)
	}
	meaning := object{"id": id}
	if names.Alias(name) != nil {
		meaning["alias"] = cluster.AliasName(name)
	}
	if base := names.Base(id); base != id {
		meaning["base"] = base
	}
	return meaning, nil
}

func (api API) searchModels(r *http.Request) (any, error) {
	query := r.URL.Query()
	limit, err := strconv.Atoi(cmp.Or(query.Get("limit"), strconv.Itoa(defaultResults)))
	if err != nil || limit < 1 || limit > maxResults {
		return nil, malformed("query", jsonio.Invalid("limit", "must be from 1 to %d, not %.40q", maxResults, query.Get("limit")))
	}
	found, err := api.Catalog.Search(r.Context(), query.Get("query"), limit)
	if err != nil {
		return nil, &cluster.StatusError{Code: cluster.Unavailable, Reason: err.Error()}
	}
	for i := range found {
		found[i].Tags = list(found[i].Tags)
	}
	return list(found), nil
}

// withCatalogFallback returns an API that uses a model's catalogue entry if its card cannot be fetched.
// That is only for previews: an instance spec keeps its card for ever, and needs the exact revision.
func (api API) withCatalogFallback(view core.View) API {
	exact := api.Card
	api.Card = func(ctx context.Context, model cluster.ModelID) (cluster.Card, error) {
		card, err := exact(ctx, model)
		if err == nil {
			return card, nil
		}
		if entry, ok := api.Catalog.BuiltIn.Find(view.State, view.Resolve(api.Catalog.BuiltIn, string(model))); ok && entry.Card.Layers > 0 && api.Catalog.Loadable(entry) == nil { // A twin has no figures.
			card = api.Catalog.Proven(entry.Card)
			card.SupportsTensor = entry.Card.SupportsTensor // Otherwise a preview would wrongly report that the architecture has no tensor split.
			return card, nil
		}
		return card, err
	}
	return api
}

func customCards(state cluster.State) object {
	cards := object{}
	for _, card := range state.CustomCards {
		if card.Entry != nil {
			cards[string(card.Model)] = Model{CatalogEntry: *card.Entry, custom: true}.modelCard()
		}
	}
	return cards
}
