package openai

import (
	"cmp"
	"encoding/json"
	"net/http"
	"regexp"

	"exo/core/inference"
	"exo/http/internal/jsonio"
	"exo/http/internal/prompt"
	"exo/http/internal/relay"
	"exo/http/internal/sse"
)

const (
	// defaultTextTokens is OpenAI's default max_tokens for a completion.
	defaultTextTokens = 16
	textCompletion    = "text_completion"
)

var (
	textFields = map[string]string{"messages": "prompt", "input": "prompt", "schema": "response_format"}
	// tokenIDs matches the beginning of an array of numbers.
	tokenIDs = regexp.MustCompile(`^\[\s*[\d-]`)
)

type textRequest struct {
	choiceRequest
	Prompt           json.RawMessage `json:"prompt"`
	Echo             bool            `json:"echo"`
	Logprobs         *int            `json:"logprobs"`
	BestOf           *int            `json:"best_of"`
	Suffix           string          `json:"suffix"`
	AddSpecialTokens *bool           `json:"add_special_tokens"`

	// onlyEcho is set for max_tokens 0. One token is generated all the same, and dropped.
	onlyEcho bool
}

func (r *textRequest) translate() (request relay.Request, err error) {
	p := prompt.New()
	p.Task, p.MaxTokens = inference.Complete, defaultTextTokens
	p.NoSpecialTokens = !*cmp.Or(r.AddSpecialTokens, new(true))
	if r.onlyEcho = r.Echo && r.MaxTokens != nil && *r.MaxTokens == 0; r.onlyEcho {
		r.MaxTokens = new(1)
	}
	if r.Suffix != "" {
		p.Infill = &inference.Infill{Suffix: r.Suffix}
	}
	if err := cmp.Or(
		r.apply(&p),
		r.applyFormat(&p),
		prompt.SetLogprobs(&p, r.Logprobs != nil, "logprobs", r.Logprobs),
		jsonio.Within("best_of", r.BestOf, r.choicesEach(), r.choicesEach()),
	); err != nil {
		return request, err
	}
	request = relay.NewRequest(r.Model)
	request.Fields = r.named(textFields)
	add := func(field string, data json.RawMessage) error {
		one := p
		if err := readTextPrompt(&one, field, data); err != nil {
			return err
		}
		if p.Infill != nil && (r.Echo || one.Texts == nil) {
			return jsonio.Invalid("suffix", "cannot be combined with echo or token ids")
		}
		one.Echo = r.Echo && (p.Logprobs || one.Texts == nil)
		request.ChoicesEach = r.choicesEach()
		if request.Prompts = append(request.Prompts, r.choices(one)...); len(request.Prompts) > maxChoices {
			return jsonio.Invalid("prompt", "must come to at most %d choices, n for each prompt", maxChoices)
		}
		return nil
	}
	if tokenIDs.Match(r.Prompt) {
		err = add("prompt", r.Prompt)
	} else {
		err = jsonio.OneOrEach(r.Prompt, "prompt", maxChoices, add)
	}
	if err == nil && len(request.Prompts) == 0 {
		err = jsonio.Invalid("prompt", "is required")
	}
	return request, err
}

// readTextPrompt takes a string, or an array of the model's own token ids.
func readTextPrompt(p *inference.Prompt, field string, data []byte) error {
	if text, ok := jsonio.AsString(data); ok {
		p.Texts = []string{text}
		return nil
	}
	if !tokenIDs.Match(data) {
		return jsonio.Invalid(field, "must be a string or an array of token ids")
	}
	return prompt.ReadTokens(&p.Tokens, field, data, prompt.MaxTokenIDs)
}

func (api api) complete(w http.ResponseWriter, r *http.Request, body textRequest) error {
	if body.MaxTokens == nil {
		body.MaxTokens = api.relay.AliasMaxTokens(body.Model)
	}
	request, err := body.translate()
	if err != nil {
		return err
	}
	texts := make([]text, len(request.Prompts))
	for i, p := range request.Prompts {
		texts[i] = body.newText(i, p)
	}
	if body.Stream {
		s := &textStream{body.newStream(sse.New(w), textCompletion, request), texts}
		return s.end(api.relay.Stream(r.Context(), request, s))
	}

	answers := make(relay.Answers, len(texts))
	if err := api.relay.Run(r.Context(), request, answers); err != nil {
		return err
	}
	reply, used := newCompletion(textCompletion, request), usageTotals{choicesEach: body.choicesEach()}
	for i := range answers {
		a := &answers[i]
		whole := texts[i].shown(&inference.Output{Text: a.Text.String(), Echo: a.Echo, Logprobs: a.Logprobs, Finish: a.Finish})
		reply.Choices = append(reply.Choices, texts[i].next(whole))
		used.add(i, whole.Finish)
	}
	reply.Usage = used.usage()
	jsonio.Write(w, http.StatusOK, reply)
	return nil
}
