package manage

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"exo/core"
	"exo/core/cluster"
	"exo/core/inference"
	"exo/http/internal/jsonio"
)

// A Model is a catalogue entry, made up from the card if the catalogue has none.
type Model struct {
	cluster.CatalogEntry
	// Added says that the cluster has a custom card for it.
	Added bool
	// LoadError says why no runner could load it.
	LoadError string
	// custom is true of all but the built-in models.
	custom bool
}

// Models returns the known models, with only the splits that runners support.
func (api API) Models(view core.View) (models []Model) {
	known := api.known(view)
	for _, id := range slices.Sorted(maps.Keys(known)) {
		models = append(models, api.Model(view.State, api.Catalog.Proven(known[id])))
	}
	return models
}

// Model combines a card with its catalogue entry, or else with labels derived from the card.
func (api API) Model(state cluster.State, card cluster.Card) Model {
	model := uncatalogued(card)
	if entry, ok := api.Catalog.BuiltIn.Find(state, card.Model); ok {
		custom, _ := state.CustomCard(card.Model)
		card.Quantization = cmp.Or(entry.Card.Quantization, card.Quantization)
		entry.Card = card
		if len(entry.Tasks) == 0 { // A custom card that has only defaults.
			model.Sampling, model.Thinking, model.NonThinking = entry.Sampling, entry.Thinking, entry.NonThinking
			entry = model.CatalogEntry
		}
		model = Model{CatalogEntry: entry, Added: custom.Entry != nil, custom: custom.Entry != nil}
	}
	if err := api.Catalog.Loadable(model.CatalogEntry); err != nil {
		model.LoadError = err.Error()
	}
	return model
}

func uncatalogued(card cluster.Card) Model {
	name := card.Model
	if repo, tag := name.Split(); strings.EqualFold(tag, card.Quantization) {
		name = repo // Its quantizations are versions of one model.
	}
	l := cluster.CatalogEntry{
		Card: card, Brand: card.Family, BaseModel: path.Base(string(name)),
		Tasks: []string{"TextGeneration"}, Capabilities: []string{"text"}, ReasoningDialect: "none",
	}
	switch {
	case card.Kind == cluster.ImageEditor:
		l.Tasks, l.Capabilities = []string{"ImageToImage"}, []string{"image_edit"}
	case card.Kind == cluster.ImageGenerator:
		l.Tasks, l.Capabilities = []string{"TextToImage"}, []string{"image_gen"}
	case card.Kind == cluster.EmbeddingModel:
		l.Tasks, l.Capabilities = []string{"TextEmbedding"}, []string{"embedding"}
	case card.Kind == cluster.Reranker:
		l.Tasks, l.Capabilities = []string{"TextRanking"}, []string{"rerank"}
	case card.Kind == cluster.SpeechModel:
		l.Tasks, l.Capabilities = []string{"SpeechToText"}, []string{"transcription"}
	case card.Thinks && (card.Family == "gpt_oss" || card.Family == "gpt-oss"):
		l.Capabilities, l.ReasoningDialect = []string{"text", "thinking"}, "channel"
	case card.Thinks:
		l.Capabilities, l.ReasoningDialect = []string{"text", "thinking"}, "post_last_user"
	}
	if card.Kind == cluster.MultimodalModel {
		l.Capabilities = append(l.Capabilities, "vision")
	}
	return Model{CatalogEntry: l, custom: true}
}

// A cardEncoder renders a card in Python exo's JSON, with the labels of its catalogue entry.
type cardEncoder func(cluster.Card) object

func (api API) cardEncoder(state cluster.State) cardEncoder {
	return func(card cluster.Card) object { return api.Model(state, card).modelCard() }
}

func (m Model) modelCard() object {
	card, backends := m.Card, m.Card.Backends
	if len(backends) == 0 {
		backends = []cluster.Backend{cluster.Metal, cluster.CUDA, cluster.CPU}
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

func samplingTable(s *inference.Sampling) object {
	if s == nil {
		return nil
	}
	return object{
		"temperature": s.Temperature, "topP": s.TopP, "topK": s.TopK, "minP": s.MinP,
		"repetitionPenalty": s.RepetitionPenalty, "presencePenalty": s.PresencePenalty, "frequencyPenalty": s.FrequencyPenalty,
	}
}

func visionTable(v *cluster.Vision) object {
	if v == nil {
		return nil
	}
	return object{
		"imageTokenId": v.ImageTokenID, "modelType": v.ModelType, "weightsRepo": v.WeightsRepo,
		"imageToken": jsonio.OrNull(v.ImageToken), "processorRepo": jsonio.OrNull(v.ProcessorRepo),
	}
}

func componentTables(components []cluster.Component) (tables []object) {
	for _, c := range components {
		tables = append(tables, object{
			"componentName": c.Name, "componentPath": c.Path, "storageSize": size(c.Bytes),
			"nLayers": jsonio.OrNull(c.Layers), "canShard": c.CanShard, "safetensorsIndexFilename": jsonio.OrNull(c.Index),
		})
	}
	return tables
}
