package manage

import (
	"cmp"
	"maps"
	"path"
	"slices"

	"exo/core"
	"exo/core/wire"
	"exo/http/internal/jsonio"
)

// A Model is a listing, whether or not the catalogue has it.
type Model struct {
	wire.Listing
	// Added says that the cluster has a custom card for it.
	Added bool
	// Obstacle says why no runner could load it.
	Obstacle string
	// custom is true of all but the built-in models.
	custom bool
}

// Models returns what GET /models lists, with only the splits that runners can carry out.
func (api API) Models(view core.View) (models []Model) {
	known := api.known(view)
	for _, id := range slices.Sorted(maps.Keys(known)) {
		models = append(models, api.Model(view.State, api.Catalog.Proven(known[id])))
	}
	return models
}

// Model gives a card the labels of its listing, or else those that follow from the card.
func (api API) Model(state wire.State, card wire.Card) Model {
	model := unlisted(card)
	if listing, ok := api.Catalog.BuiltIn.Find(state, card.Model); ok {
		custom, _ := state.CustomCard(card.Model)
		card.Quantization = cmp.Or(listing.Card.Quantization, card.Quantization)
		listing.Card = card
		model = Model{Listing: listing, Added: custom.Listing != nil, custom: custom.Listing != nil}
	}
	if err := api.Catalog.Loadable(model.Listing); err != nil {
		model.Obstacle = err.Error()
	}
	return model
}

func unlisted(card wire.Card) Model {
	l := wire.Listing{
		Card: card, Brand: card.Family, BaseModel: path.Base(string(card.Model)),
		Tasks: []string{"TextGeneration"}, Capabilities: []string{"text"}, ReasoningDialect: "none",
	}
	switch {
	case card.Edits():
		l.Tasks, l.Capabilities = []string{"ImageToImage"}, []string{"image_edit"}
	case card.Draws():
		l.Tasks, l.Capabilities = []string{"TextToImage"}, []string{"image_gen"}
	case card.Embeds:
		l.Tasks, l.Capabilities = []string{"TextEmbedding"}, []string{"embedding"}
	case card.Thinks && card.Family == "gpt_oss":
		l.Capabilities, l.ReasoningDialect = []string{"text", "thinking"}, "channel"
	case card.Thinks:
		l.Capabilities, l.ReasoningDialect = []string{"text", "thinking"}, "post_last_user"
	}
	if card.Sees {
		l.Capabilities = append(l.Capabilities, "vision")
	}
	return Model{Listing: l, custom: true}
}

// A labeller shows a card as the catalogue and the cluster's custom cards describe it.
type labeller func(wire.Card) object

func (api API) labeller(state wire.State) labeller {
	return func(card wire.Card) object { return api.Model(state, card).modelCard() }
}

func (m Model) modelCard() object {
	card, backends := m.Card, m.Card.Backends
	if len(backends) == 0 {
		backends = []wire.Backend{wire.Metal, wire.CUDA, wire.CPU}
	}
	defaults := samplingTable(&m.Sampling)
	defaults["thinking"], defaults["nonThinking"] = samplingTable(m.Thinking), samplingTable(m.NonThinking)
	return object{
		"modelId": card.Model, "storageSize": size(card.Bytes), "nLayers": card.Layers,
		"hiddenSize": card.HiddenSize, "numKeyValueHeads": jsonio.OrNull(card.KVHeads),
		"contextLength": card.ContextLength, "supportsTensor": card.SupportsTensor,
		"family": m.Brand, "quantization": card.Quantization, "baseModel": m.BaseModel,
		"tasks": list(m.Tasks), "capabilities": list(m.Capabilities), "backends": backends,
		"reasoningDialect": m.ReasoningDialect, "usesCfg": card.UsesCFG, "trustRemoteCode": false, "isCustom": m.custom,
		"components": componentTables(m.Components), "vision": visionTable(m.Vision), "samplingDefaults": defaults,
	}
}

func samplingTable(s *wire.Sampling) object {
	if s == nil {
		return nil
	}
	return object{
		"temperature": s.Temperature, "topP": s.TopP, "topK": s.TopK, "minP": s.MinP,
		"repetitionPenalty": s.RepetitionPenalty, "presencePenalty": s.PresencePenalty, "frequencyPenalty": s.FrequencyPenalty,
	}
}

func visionTable(v *wire.Vision) object {
	if v == nil {
		return nil
	}
	return object{
		"imageTokenId": v.ImageTokenID, "modelType": v.ModelType, "weightsRepo": v.WeightsRepo,
		"imageToken": jsonio.OrNull(v.ImageToken), "processorRepo": jsonio.OrNull(v.ProcessorRepo),
	}
}

func componentTables(components []wire.Component) (tables []object) {
	for _, c := range components {
		tables = append(tables, object{
			"componentName": c.Name, "componentPath": c.Path, "storageSize": size(c.Bytes),
			"nLayers": jsonio.OrNull(c.Layers), "canShard": c.CanShard, "safetensorsIndexFilename": jsonio.OrNull(c.Index),
		})
	}
	return tables
}
