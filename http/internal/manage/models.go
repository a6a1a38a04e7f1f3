package manage

import (
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"exo/core"
	"exo/core/wire"
	"exo/http/internal/jsonio"
	"exo/http/internal/route"
)

type cards map[wire.ModelID]wire.Card

// downloaded returns the models that are complete on some member's disk.
func downloaded(view core.View) cards {
	found := cards{}
	for _, node := range view.Members() {
		for _, local := range node.Reading.Shelf.Models {
			found[local.Card.Model] = local.Card
		}
	}
	return found
}

// answering adds the models that have been given nodes, for which a request would wait.
func answering(view core.View) cards {
	found := downloaded(view)
	for _, model := range view.Loaded() {
		found[model.Card.Model] = model.Card
	}
	return found
}

// known adds the models that anyone has asked for.
func known(view core.View) cards {
	found := downloaded(view)
	for _, wish := range view.State.Wishes() {
		if found[wish.Card.Model] = wish.Card; wish.Draft != nil {
			found[wish.Draft.Model] = *wish.Draft
		}
	}
	return found
}

// listing serves a list that both OpenAI's and Anthropic's clients can read. It has one page.
func (api API) listing(find func(core.View) cards) func(http.ResponseWriter, *http.Request) error {
	return replying(func(r *http.Request) (any, error) {
		find := find
		if r.URL.Query().Get("status") == "downloaded" {
			find = downloaded
		}
		shape := modelShapeFor(r)
		found, models := find(api.Node.View()), []object{}
		list := object{"object": "list", "has_more": false, "first_id": nil, "last_id": nil}
		for i, id := range slices.Sorted(maps.Keys(found)) {
			if i == 0 {
				list["first_id"] = id
			}
			models, list["last_id"] = append(models, shape(found[id])), id
		}
		list["data"] = models
		return list, nil
	})
}

func (api API) model(r *http.Request) (any, error) {
	name := strings.TrimPrefix(route.Param(r, "id"), "/")
	id, err := api.Names.Resolve(name)
	if err != nil {
		return nil, err
	}
	card, ok := answering(api.Node.View())[id]
	if !ok {
		return nil, api.Names.NotFound(name)
	}
	return modelShapeFor(r)(card), nil
}

// writeVendorsError has OpenAI's envelope, and the type by which Anthropic's clients know it too.
func writeVendorsError(w http.ResponseWriter, err error) {
	p := jsonio.AsProblem(err)
	jsonio.Write(w, p.Status, object{"type": "error", "error": object{
		"type": "invalid_request_error", "code": jsonio.OrNull(p.Code), "param": jsonio.OrNull(p.Field), "message": p.Message,
	}})
}

// modelShapeFor tells Anthropic's clients by their header. Its capabilities are not a list of words.
func modelShapeFor(r *http.Request) func(wire.Card) object {
	if r.Header.Get("Anthropic-Version") == "" {
		return listedModel
	}
	return func(card wire.Card) object {
		model := listedModel(card)
		model["capabilities"], model["lifecycle"], model["max_input_tokens"] = nil, "active", jsonio.OrNull(card.ContextLength)
		return model
	}
}

func listedModel(card wire.Card) object {
	name, now, kind := path.Base(string(card.Model)), time.Now().UTC(), kindOf(card)
	return object{
		"id": card.Model, "object": "model", "created": now.Unix(), "owned_by": "exo",
		"type": "model", "display_name": name, "created_at": now.Format(time.RFC3339),
		"hugging_face_id": card.Model, "name": name, "description": "", "tags": []string{},
		"context_length": card.ContextLength, "storage_size_megabytes": (card.Bytes + 1<<19) >> 20,
		"supports_tensor": card.SupportsTensor, "tasks": []string{kind.task}, "is_custom": true,
		"family": card.Family, "quantization": card.Quantization, "base_model": name,
		"capabilities": kind.capabilities, "reasoning_dialect": kind.reasoningDialect,
	}
}

// A kind is what a model can do. Its dialect tells clients which earlier reasoning to send back.
type kind struct {
	task             string
	capabilities     []string
	reasoningDialect string
}

func kindOf(card wire.Card) kind {
	switch {
	case card.Embeds:
		return kind{"TextEmbedding", []string{"embedding"}, "none"}
	case card.Thinks && card.Family == "gpt_oss":
		return kind{"TextGeneration", []string{"text", "thinking"}, "channel"}
	case card.Thinks:
		return kind{"TextGeneration", []string{"text", "thinking"}, "post_last_user"}
	}
	return kind{"TextGeneration", []string{"text"}, "none"}
}

func modelCard(card wire.Card) object {
	kind := kindOf(card)
	return object{
		"modelId": card.Model, "storageSize": size(card.Bytes), "nLayers": card.Layers,
		"hiddenSize": card.HiddenSize, "numKeyValueHeads": jsonio.OrNull(card.KVHeads),
		"contextLength": card.ContextLength, "supportsTensor": card.SupportsTensor,
		"family": card.Family, "quantization": card.Quantization, "baseModel": path.Base(string(card.Model)),
		"tasks": []string{kind.task}, "capabilities": kind.capabilities,
		"backends":         []wire.Backend{wire.Metal, wire.CUDA, wire.CPU},
		"reasoningDialect": kind.reasoningDialect, "usesCfg": false, "trustRemoteCode": false, "isCustom": true,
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
