package ollama

import (
	"cmp"
	"context"
	"encoding/json"
	"math"
	"net/http"
	"time"

	"exo/core/inference"
	"exo/http/internal/jsonio"
	"exo/http/internal/relay"
)

type embedRequest struct {
	modelRequest
	Input      json.RawMessage `json:"input"`
	Truncate   *bool           `json:"truncate"`
	Dimensions *int            `json:"dimensions"`
}

type embedOneRequest struct {
	modelRequest
	Prompt string `json:"prompt"`
}

func (api api) embed(w http.ResponseWriter, r *http.Request, body embedRequest) error {
	began := time.Now()
	list := relay.NewVectorList(w, "embeddings", func(_ int, vector []float32) any { return relay.Normalize(vector) })
	e := relay.Embedding{Prompt: inference.Prompt{Truncate: *cmp.Or(body.Truncate, new(true))}, Dimensions: body.Dimensions, Each: list.Add}
	if err := jsonio.OneOrEach(body.Input, "input", math.MaxInt, func(field, text string) error {
		if text != "" || field != "input" { // A bare empty string means no input.
			e.Prompt.Texts = append(e.Prompt.Texts, text)
		}
		return nil
	}); err != nil {
		return err
	}
	tokens, err := api.vectors(r.Context(), body.modelRequest, e)
	return list.End(
		object{"model": body.Model, "prompt_eval_count": tokens, "total_duration": time.Since(began)},
		relay.WithRemedy(err, "set truncate to true to cut it"),
	)
}

// embedOne serves the legacy /api/embeddings.
func (api api) embedOne(r *http.Request, body embedOneRequest) (any, error) {
	reply := object{"embedding": []float32{}}
	e := relay.Embedding{Prompt: inference.Prompt{Truncate: true}, Each: func(vector []float32) error {
		reply["embedding"] = vector
		return nil
	}}
	if body.Prompt != "" {
		e.Prompt.Texts = []string{body.Prompt}
	}
	_, err := api.vectors(r.Context(), body.modelRequest, e)
	return reply, err
}

// vectors embeds the texts. If there are none, it only loads or unloads the model.
func (api api) vectors(ctx context.Context, body modelRequest, e relay.Embedding) (tokens int, _ error) {
	request, err := body.newRequest()
	if err != nil {
		return 0, err
	}
	if len(e.Prompt.Texts) > 0 {
		return api.relay.Embed(ctx, request, e)
	}
	request.Prompts = []inference.Prompt{{Task: inference.Load}}
	_, err = api.loadOrUnload(ctx, request)
	return 0, err
}
