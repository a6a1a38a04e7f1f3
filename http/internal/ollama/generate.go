package ollama

import (
	"cmp"
	"encoding/json"
	"net/http"

	"exo/core/inference"
	"exo/http/internal/jsonio"
	"exo/http/internal/prompt"
)

type generateRequest struct {
	answerRequest
	Prompt string `json:"prompt"`
	System string `json:"system"`
	Raw    bool   `json:"raw"`
	Suffix string `json:"suffix"`

	Template json.RawMessage `json:"template"`
	Context  json.RawMessage `json:"context"`
	Images   json.RawMessage `json:"images"`
}

func (r *generateRequest) prompt() (inference.Prompt, error) {
	p := prompt.New()
	question := inference.ChatMessage{Role: "user"}
	if err := setContent(&question, r.Prompt, "images", r.Images); err != nil {
		return p, err
	}
	switch {
	case r.Raw && len(question.Images) > 0:
		return p, jsonio.Invalid("images", "have no place in a raw prompt")
	case r.Suffix != "" && len(question.Images) > 0:
		return p, jsonio.Invalid("images", "cannot be combined with a suffix")
	case r.Suffix != "":
		p.Task, p.Texts, p.Infill = inference.Complete, []string{r.Prompt}, &inference.Infill{Suffix: r.Suffix}
	case r.Prompt == "" && len(question.Images) == 0:
		p.Task = inference.Load
	case r.Raw && r.System != "":
		return p, jsonio.Invalid("system", "has no place in a raw prompt")
	case r.Raw:
		p.Task, p.Texts = inference.Complete, []string{r.Prompt}
	default:
		p.Messages = []inference.ChatMessage{question}
		prompt.Instruct(&p, r.System)
	}
	return p, cmp.Or(
		jsonio.Unsupported("template", r.Template),
		jsonio.Unsupported("context", r.Context),
	)
}

func (api api) generate(w http.ResponseWriter, r *http.Request, body generateRequest) error {
	p, err := body.prompt()
	if err != nil {
		return err
	}
	request, err := body.translate(p, "prompt")
	if err != nil {
		return err
	}
	return api.answer(w, r, &body.answerRequest, request, func(reasoning, text string, _ []inference.ToolCall) object {
		if reasoning == "" {
			return object{"response": text}
		}
		return object{"response": text, "thinking": reasoning}
	})
}
