package manage

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"exo/core"
	"exo/core/cluster"
	"exo/core/inference"
	"exo/http/internal/jsonio"
	"exo/http/internal/prompt"
	"exo/http/internal/relay"
	"exo/http/internal/route"
	"exo/http/overview"
)

func (api API) listAliases(*http.Request) (any, error) {
	aliases := []overview.Alias{}
	for _, alias := range api.Node.View().State.LiveAliases() {
		aliases = append(aliases, overview.AliasOf(alias.Name, *alias.Spec))
	}
	return aliases, nil
}

func (api API) setAlias(ctx context.Context, body overview.Alias) (any, error) {
	if err := cluster.CheckAliasName(body.Name); err != nil {
		return nil, malformed("body", jsonio.Invalid("name", "%v", err))
	}
	names := relay.NamesIn(api.Node.View(), api.Catalog.BuiltIn)
	spec, err := readDefaults(body.Defaults)
	if err == nil {
		spec, err = names.Derive(body.Name, string(body.Model), spec)
	}
	if err != nil {
		return nil, malformed("body", err)
	}
	if !names.Has(spec.Model) { // It may be pulled later, but a typo is caught now.
		card, err := api.cardNamedBy(ctx, "model", spec.Model)
		if err != nil {
			return nil, err
		}
		spec.Model = card.Model
	}
	return overview.AliasOf(body.Name, spec), relay.SetAlias(ctx, api.Node, body.Name, &spec)
}

// readDefaults applies the limits of a request.
func readDefaults(d overview.Defaults) (cluster.AliasSpec, error) {
	var p inference.Prompt
	err := cmp.Or(
		prompt.Sampling{
			Temperature: d.Temperature, TopP: d.TopP, TopK: d.TopK, MinP: d.MinP, RepetitionPenalty: d.RepetitionPenalty,
			RepetitionContextSize: d.RepetitionContextSize, PresencePenalty: d.PresencePenalty, FrequencyPenalty: d.FrequencyPenalty,
		}.Apply(&p),
		prompt.SetCount(&p.MaxTokens, "max_tokens", d.MaxTokens),
		prompt.SetStop(&p, "stop", jsonio.Marshal(d.Stop)),
		jsonio.Within("context_length", d.ContextLength, 1, cluster.MaxContext),
	)
	return cluster.AliasSpec{System: d.System, Sampling: p.Sampling, MaxTokens: p.MaxTokens, Stop: p.Stop, Context: *cmp.Or(d.ContextLength, new(0))}, err
}

func (api API) removeAlias(r *http.Request) (any, error) {
	name := strings.TrimPrefix(route.Param(r, "name"), "/")
	return object{"message": "Alias removed.", "name": cluster.AliasName(name)}, relay.SetAlias(r.Context(), api.Node, name, nil)
}

// aliasEntry turns the entry of a model in a list into that of one of its aliases.
func aliasEntry(shape func(Model) object, model Model, alias cluster.Alias) object {
	model.Card.ContextLength = alias.Spec.Limit(model.Card.ContextLength)
	entry := shape(model)
	entry["id"], entry["name"], entry["display_name"], entry["alias_of"] = alias.Name, alias.Name, alias.Name, model.Card.Model
	return entry
}

func (api API) describeModel(r *http.Request) (any, error) {
	name, view := r.URL.Query().Get("model"), api.Node.View()
	names := relay.NamesIn(view, api.Catalog.BuiltIn)
	id, err := names.Resolve(name)
	if err != nil {
		return nil, malformed("query", err)
	}
	card, ok := api.describable(view).served(names, id)
	if !ok {
		return nil, names.NotFound(name)
	}
	model, spec, defaults := api.Model(view.State, card), *cmp.Or(names.Alias(name), &cluster.AliasSpec{}), make([]inference.Prompt, 1)
	names.ApplyDefaults(name, id, defaults)
	spec.Model, spec.Sampling = id, defaults[0].Sampling
	if names.Alias(name) == nil {
		name = ""
	}
	base := names.Base(id)
	if base == id {
		base = ""
	}
	return overview.Description{
		Alias: overview.AliasOf(name, spec), Base: base, Family: card.Family, Format: card.Format.Name(), Quantization: model.Card.Quantization, Bytes: card.Bytes,
		Layers: card.Layers, Capabilities: list(model.Capabilities), ContextLimit: spec.Limit(card.ContextLength),
		ContextInMemory: view.ContextInMemory(names.Base(id)), Template: relay.Template(r.Context(), api.Node, names.Base(id)),
	}, nil
}

// describable returns the known models, the loaded ones with their instances' context.
func (api API) describable(view core.View) cards {
	found := api.known(view)
	for _, model := range view.Loaded() {
		found[model.Card.Model] = model.Card
	}
	return found
}
