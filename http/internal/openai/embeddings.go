package openai

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"math"
	"net/http"

	"exo/core/inference"
	"exo/http/internal/jsonio"
	"exo/http/internal/relay"
)

type embeddingRequest struct {
	relay.Truncation
	Model          string          `json:"model"`
	Input          json.RawMessage `json:"input"`
	EncodingFormat string          `json:"encoding_format"`
	Dimensions     *int            `json:"dimensions"`
}

func (r *embeddingRequest) texts() (texts []string, err error) {
	err = jsonio.OneOrEach(r.Input, "input", math.MaxInt, func(field string, data json.RawMessage) error {
		text, ok := jsonio.AsString(data)
		switch {
		case !ok:
			// The ids would come from OpenAI's tokenizer, not this model's.
			return jsonio.Invalid(field, "must be text, not token ids; in LangChain, set check_embedding_ctx_length=False")
		case text == "":
			return jsonio.Invalid(field, "must not be empty")
		}
		texts = append(texts, text)
		return nil
	})
	if err == nil && len(texts) == 0 {
		err = jsonio.Invalid("input", "must have at least one text")
	}
	return texts, cmp.Or(err, jsonio.OneOf("encoding_format", cmp.Or(r.EncodingFormat, "float"), "float", "base64"))
}

func (api api) embed(w http.ResponseWriter, r *http.Request, body embeddingRequest) error {
	texts, err := body.texts()
	prompt := inference.Prompt{Texts: texts, Pooling: &inference.Pooling{}}
	if err := cmp.Or(err, body.Apply(&prompt)); err != nil {
		return err
	}
	list := relay.NewVectorList(w, "data", func(index int, vector []float32) any {
		item := object{"object": "embedding", "index": index, "embedding": vector}
		if body.EncodingFormat == "base64" {
			item["embedding"], _ = binary.Append(nil, binary.LittleEndian, vector) // JSON writes bytes as base64.
		}
		return item
	})
	tokens, err := api.relay.Embed(r.Context(), relay.NewRequest(body.Model), relay.Embedding{Prompt: prompt, Dimensions: body.Dimensions, Each: list.Add})
	return list.End(
		object{"object": "list", "model": body.Model, "usage": object{"prompt_tokens": tokens, "total_tokens": tokens}},
		relay.WithRemedy(err, "set truncate_prompt_tokens to -1 to cut it"),
	)
}
