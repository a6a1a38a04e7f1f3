package manage

import (
	"maps"
	"net/http"
	"path"
	"slices"
	"time"

	"github.com/julienschmidt/httprouter"

	"exo/core/wire"
	"exo/http/internal/jsonio"
)

// Models serves GET /v1/models: those that are complete on some member's disk.
func (api API) Models(w http.ResponseWriter, _ *http.Request, _ httprouter.Params) {
	cards := map[wire.ModelID]wire.Card{}
	for _, node := range api.Node.View().Members() {
		for _, local := range node.Reading.Shelf.Models {
			cards[local.Card.Model] = local.Card
		}
	}
	models := []object{}
	for _, id := range slices.Sorted(maps.Keys(cards)) {
		models = append(models, listedModel(cards[id]))
	}
	jsonio.Write(w, http.StatusOK, object{"object": "list", "data": models})
}

func listedModel(card wire.Card) object {
	name := path.Base(string(card.Model))
	return object{
		"id": card.Model, "object": "model", "created": time.Now().Unix(), "owned_by": "exo",
		"hugging_face_id": card.Model, "name": name, "description": "", "tags": []string{},
		"context_length": card.ContextLength, "storage_size_megabytes": (card.Bytes + 1<<19) >> 20,
		"supports_tensor": card.SupportsTensor, "tasks": []string{"TextGeneration"}, "is_custom": true,
		"family": card.Family, "quantization": card.Quantization, "base_model": name,
		"capabilities": []string{"text"}, "reasoning_dialect": "none",
	}
}

func modelCard(card wire.Card) object {
	return object{
		"modelId": card.Model, "storageSize": size(card.Bytes), "nLayers": card.Layers,
		"hiddenSize": card.HiddenSize, "numKeyValueHeads": jsonio.OrNull(card.KVHeads),
		"contextLength": card.ContextLength, "supportsTensor": card.SupportsTensor,
		"family": card.Family, "quantization": card.Quantization, "baseModel": path.Base(string(card.Model)),
		"tasks": []string{"TextGeneration"}, "capabilities": []string{"text"},
		"backends":         []wire.Backend{wire.Metal, wire.CUDA, wire.CPU},
		"reasoningDialect": "none", "usesCfg": false, "trustRemoteCode": false, "isCustom": true,
		"components": nil, "vision": nil,
		"samplingDefaults": object{
			"temperature": nil, "topP": nil, "topK": nil, "minP": nil, "repetitionPenalty": nil,
			"presencePenalty": nil, "frequencyPenalty": nil, "thinking": nil, "nonThinking": nil,
		},
	}
}

func size(bytes int64) object { return object{"inBytes": bytes} }

// tagged wraps a value in the name of its variant.
func tagged(tag string, value object) object { return object{tag: value} }
