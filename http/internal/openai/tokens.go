package openai

import (
	"cmp"
	"encoding/json"
	"net/http"

	"exo/core/inference"
	"exo/http/internal/jsonio"
	"exo/http/internal/prompt"
	"exo/http/internal/relay"
)

// tokenizeRequest is vLLM's. It has a prompt, or else what Chat Completions takes.
type tokenizeRequest struct {
	chatRequest
	Prompt           *string `json:"prompt"`
	AddSpecialTokens *bool   `json:"add_special_tokens"`
	ReturnTokenStrs  bool    `json:"return_token_strs"`

	ChatTemplate json.RawMessage `json:"chat_template"`
}

func (r *tokenizeRequest) translate() (relay.Request, error) {
	if r.Prompt != nil {
		p := inference.Prompt{Texts: []string{*r.Prompt}, NoSpecialTokens: !*cmp.Or(r.AddSpecialTokens, new(true))}
		request := relay.NewRequest(r.Model, p)
		request.Fields = textFields
		return request, nil
	}
	if jsonio.IsNull(r.Messages) {
		return relay.Request{}, jsonio.Invalid("prompt", "is required, or else messages")
	}
	if !*cmp.Or(r.AddGenerationPrompt, new(true)) && !r.ContinueFinal {
		return relay.Request{}, jsonio.Invalid("add_generation_prompt", "must be true: the tokens are those that a chat would have")
	}
	c, err := r.chatRequest.translate()
	return c.request, cmp.Or(err, jsonio.Unsupported("chat_template", r.ChatTemplate))
}

func (api api) tokenize(r *http.Request, body tokenizeRequest) (_ any, err error) {
	if body.Model, err = api.relay.ModelOrOnly(body.Model); err != nil {
		return nil, err
	}
	request, err := body.translate()
	if err != nil {
		return nil, err
	}
	request.Prompts = request.Prompts[:1]
	request.Prompts[0].Task, request.Prompts[0].Echo = inference.Tokenize, body.ReturnTokenStrs
	answer, err := api.relay.One(r.Context(), request)
	if err != nil {
		return nil, err
	}
	f := answer.Finish
	return object{"count": len(f.Tokens), "max_model_len": f.ContextLength, "tokens": append([]int32{}, f.Tokens...), "token_strs": f.Pieces}, nil
}

type detokenizeRequest struct {
	Model  string          `json:"model"`
	Tokens json.RawMessage `json:"tokens"`
}

func (api api) detokenize(r *http.Request, body detokenizeRequest) (any, error) {
	p := inference.Prompt{Task: inference.Detokenize}
	model, err := api.relay.ModelOrOnly(body.Model)
	if err := cmp.Or(err, jsonio.Required("tokens", body.Tokens), prompt.ReadTokens(&p.Tokens, "tokens", body.Tokens, prompt.MaxTokenIDs)); err != nil {
		return nil, err
	}
	answer, err := api.relay.One(r.Context(), relay.NewRequest(model, p))
	if err != nil {
		return nil, err
	}
	return object{"prompt": answer.Text.String()}, nil
}
