package ollama

import (
	"cmp"
	"encoding/json"
	"net/http"

	"exo/core/wire"
	"exo/http/internal/jsonio"
	"exo/http/internal/prompt"
)

type generateRequest struct {
	answerRequest
	Prompt string `json:"prompt"`
	System string `json:"system"`
	Raw    bool   `json:"raw"`

	Suffix   json.RawMessage `json:"suffix"`
	Template json.RawMessage `json:"template"`
	Context  json.RawMessage `json:"context"`
	Images   json.RawMessage `json:"images"`
}

func (r *generateRequest) prompt() (wire.Prompt, error) {
	p := prompt.New()
	switch {
	case r.Prompt == "":
		p.Task = wire.Load
	case r.Raw && r.System != "":
		return p, jsonio.Invalid("system", "has no place in a raw prompt")
	case r.Raw:
		p.Task, p.Texts = wire.Complete, []string{r.Prompt}
	default:
		p.Messages = []wire.ChatMessage{{Role: "user", Content: r.Prompt}}
		prompt.Instruct(&p, r.System)
	}
	return p, cmp.Or(
		jsonio.Unsupported("suffix", r.Suffix),
		jsonio.Unsupported("template", r.Template),
		jsonio.Unsupported("context", r.Context),
		jsonio.Unsupported("images", r.Images),
	)
}

func (api api) generate(w http.ResponseWriter, r *http.Request) error {
	var body generateRequest
	if err := jsonio.Read(w, r, &body); err != nil {
		return err
	}
	p, err := body.prompt()
	if err != nil {
		return err
	}
	request, err := body.translate(p, "prompt")
	if err != nil {
		return err
	}
	return api.answer(w, r, &body.answerRequest, request, func(reasoning, text string, _ []wire.ToolCall) object {
		if reasoning == "" {
			return object{"response": text}
		}
		return object{"response": text, "thinking": reasoning}
	})
}
