package manage

import (
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"exo/core"
	"exo/core/cluster"
	"exo/http/internal/jsonio"
	"exo/http/internal/relay"
	"exo/http/internal/route"
)

type cards map[cluster.ModelID]cluster.Card

// served also finds a model with an adapter, which has its base's context.
func (c cards) served(names relay.Names, id cluster.ModelID) (cluster.Card, bool) {
	base, hasBase := c[names.Base(id)]
	card, found := c[id]
	if !found && hasBase {
		card = base
		card.Model, card.Base = id, base.Model
	}
	if hasBase {
		card.ContextLength = base.ContextLength
	}
	return card, found || hasBase
}

// downloaded returns the models that are complete on some member's disk.
func downloaded(view core.View) cards {
	found := cards{}
	for _, local := range view.Models() {
		found[local.Card.Model] = view.AsServed(local.Card)
	}
	return found
}

// servable returns the downloaded models, and those that have a placed instance.
func servable(view core.View) cards {
	found := downloaded(view)
	for _, model := range view.Loaded() {
		found[model.Card.Model] = model.Card
	}
	return found
}

// known returns the catalogue, the downloaded models, and those that have an instance spec.
func (api API) known(view core.View) cards {
	entries, found := slices.Clone(api.Catalog.BuiltIn), cards{}
	for _, custom := range view.State.CustomCards {
		if custom.Entry != nil {
			entries = append(entries, *custom.Entry)
		}
	}
	for _, entry := range entries {
		if api.Catalog.ImageModels || !entry.GeneratesImages() {
			found[entry.Key()] = entry.Card
		}
	}
	maps.Copy(found, downloaded(view))
	for _, spec := range view.State.Specs() {
		if found[spec.Card.Model] = spec.Card; spec.Draft != nil {
			found[spec.Draft.Model] = *spec.Draft
		}
	}
	return found
}

// listModels serves a list that both OpenAI's and Anthropic's clients can read. It has one page.
func (api API) listModels(find func(core.View) cards, withAliases bool) route.Handler {
	return route.JSON(func(r *http.Request) (any, error) {
		find := find
		if r.URL.Query().Get("status") == "downloaded" {
			find = downloaded
		}
		view, shape := api.Node.View(), modelShapeFor(r)
		found, models := find(view), []object{}
		page := object{"object": "list", "has_more": false, "first_id": nil, "last_id": nil}
		for i, id := range slices.Sorted(maps.Keys(found)) {
			if i == 0 {
				page["first_id"] = id
			}
			model := shape(api.Model(view.State, found[id]))
			if r.URL.Query().Get("fit") == "true" {
				model["fit"] = CheckFit(view, api.Model(view.State, api.Catalog.Proven(found[id])))
			}
			models, page["last_id"] = append(models, model), id
		}
		for _, alias := range view.State.LiveAliases() {
			id := view.Resolve(api.Catalog.BuiltIn, alias.Name)
			card, ok := found.served(relay.NamesIn(view, api.Catalog.BuiltIn), id)
			if withAliases && ok && alias.Name != cluster.AliasName(string(id)) {
				models, page["last_id"] = append(models, aliasEntry(shape, api.Model(view.State, card), alias)), alias.Name
			}
		}
		page["data"] = models
		return page, nil
	})
}

func (api API) model(r *http.Request) (any, error) {
	name := strings.TrimPrefix(route.Param(r, "id"), "/")
	view := api.Node.View()
	names := relay.NamesIn(view, api.Catalog.BuiltIn)
	id, err := names.Resolve(name)
	if err != nil {
		return nil, err
	}
	card, ok := servable(view).served(names, id)
	if !ok {
		return nil, names.NotFound(name)
	}
	if alias, _ := view.State.Alias(name); alias.Spec != nil && alias.Name != cluster.AliasName(string(id)) {
		return aliasEntry(modelShapeFor(r), api.Model(view.State, card), alias), nil
	}
	return modelShapeFor(r)(api.Model(view.State, card)), nil
}

// writeVendorError sends an error that both OpenAI's and Anthropic's clients can parse.
func writeVendorError(w http.ResponseWriter, err error) {
	p := jsonio.AsProblem(err)
	jsonio.Write(w, p.Status, object{"type": "error", "error": object{
		"type": "invalid_request_error", "code": jsonio.OrNull(p.Code), "param": jsonio.OrNull(p.Field), "message": p.Message,
	}})
}

// modelShapeFor detects Anthropic's clients by their header. They expect capabilities to be an object or
// null.
func modelShapeFor(r *http.Request) func(Model) object {
	if r.Header.Get("Anthropic-Version") == "" {
		return listedModel
	}
	return func(m Model) object {
		model := listedModel(m)
		model["capabilities"], model["lifecycle"], model["max_input_tokens"] = nil, "active", jsonio.OrNull(m.Card.ContextLength)
		return model
	}
}

func listedModel(m Model) object {
	card, name, now := m.Card, path.Base(string(m.Card.Model)), time.Now().UTC()
	repo, _ := card.Model.Split()
	return object{
		"id": card.Model, "object": "model", "created": now.Unix(), "owned_by": "exo",
		"type": "model", "display_name": name, "created_at": now.Format(time.RFC3339),
		"hugging_face_id": repo, "name": name, "description": m.LoadError, "loadable": m.LoadError == "", "tags": []string{},
		"context_length": card.ContextLength, "storage_size_megabytes": (card.Bytes + 1<<19) >> 20,
		"supports_tensor": card.SupportsTensor, "tasks": list(m.Tasks), "is_custom": m.custom,
		"family": m.Brand, "quantization": card.Quantization, "base_model": m.BaseModel,
		"capabilities": list(m.Capabilities), "reasoning_dialect": m.ReasoningDialect,
		"format": card.Format.Name(), "gguf": jsonio.OrNull(m.GGUF), "parent": jsonio.OrNull(card.Base),
	}
}
