package openai

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"net/http"

	"exo/http/internal/jsonio"
	"exo/http/internal/prompt"
	"exo/http/internal/relay"
)

type embeddingRequest struct {
	Model          string          `json:"model"`
	Input          json.RawMessage `json:"input"`
	EncodingFormat string          `json:"encoding_format"`
	Dimensions     *int            `json:"dimensions"`
}

func (r *embeddingRequest) texts() (texts []string, err error) {
	err = jsonio.OneOrEach(r.Input, "input", prompt.MaxTexts, func(field string, data json.RawMessage) error {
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

func (api api) embed(r *http.Request, body embeddingRequest) (any, error) {
	texts, err := body.texts()
	if err != nil {
		return nil, err
	}
	vectors, tokens, err := api.relay.Embed(r.Context(), relay.NewRequest(body.Model), relay.Embedding{Texts: texts, Dimensions: body.Dimensions})
	if err != nil {
		return nil, err
	}
	data := make([]object, len(vectors))
	for i, vector := range vectors {
		data[i] = object{"object": "embedding", "index": i, "embedding": vector}
		if body.EncodingFormat == "base64" {
			data[i]["embedding"], _ = binary.Append(nil, binary.LittleEndian, vector) // JSON writes bytes as base64.
		}
	}
	return object{
		"object": "list", "model": body.Model, "data": data, "usage": object{"prompt_tokens": tokens, "total_tokens": tokens},
	}, nil
}
