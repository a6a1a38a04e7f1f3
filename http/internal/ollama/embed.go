package ollama

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"time"

	"exo/core/inference"
	"exo/http/internal/jsonio"
	"exo/http/internal/prompt"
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

func (api api) embed(r *http.Request, body embedRequest) (any, error) {
	began := time.Now()
	e := relay.Embedding{Truncate: *cmp.Or(body.Truncate, new(true)), Dimensions: body.Dimensions}
	if err := jsonio.OneOrEach(body.Input, "input", prompt.MaxTexts, func(field, text string) error {
		if text != "" || field != "input" { // A bare empty string means no input.
			e.Texts = append(e.Texts, text)
		}
		return nil
	}); err != nil {
		return nil, err
	}
	vectors, tokens, err := api.vectors(r.Context(), body.modelRequest, e)
	if err != nil {
		return nil, err
	}
	for _, vector := range vectors {
		relay.Normalize(vector)
	}
	return object{
		"model": body.Model, "embeddings": append([][]float32{}, vectors...), "prompt_eval_count": tokens, "total_duration": time.Since(began),
	}, nil
}

// embedOne serves the legacy /api/embeddings.
func (api api) embedOne(r *http.Request, body embedOneRequest) (any, error) {
	e := relay.Embedding{Truncate: true}
	if body.Prompt != "" {
		e.Texts = []string{body.Prompt}
	}
	vectors, _, err := api.vectors(r.Context(), body.modelRequest, e)
	return object{"embedding": append(vectors, []float32{})[0]}, err
}

// vectors embeds the texts. If there are none, it only loads or unloads the model.
func (api api) vectors(ctx context.Context, body modelRequest, e relay.Embedding) ([][]float32, int, error) {
	request, err := body.newRequest()
	if err != nil {
		return nil, 0, err
	}
	if len(e.Texts) > 0 {
		return api.relay.Embed(ctx, request, e)
	}
	request.Prompts = []inference.Prompt{{Task: inference.Load}}
	_, err = api.loadOrUnload(ctx, request)
	return nil, 0, err
}
