package openai

import (
	"cmp"
	"encoding/json"
	"math"
	"net/http"
	"strings"

	"exo/core/inference"
	"exo/http/internal/jsonio"
	"exo/http/internal/prompt"
	"exo/http/internal/relay"
	"exo/http/internal/sse"
)

var infillFields = map[string]string{"messages": "input_prefix", "input": "input_prefix", "suffix": "model"}

// infillRequest is llama.cpp's.
type infillRequest struct {
	Model  string          `json:"model"`
	Prefix string          `json:"input_prefix"`
	Prompt string          `json:"prompt"`
	Suffix string          `json:"input_suffix"`
	Extra  json.RawMessage `json:"input_extra"`

	Predict        *int            `json:"n_predict"`
	MaxTokens      *int            `json:"max_tokens"`
	Indent         int             `json:"n_indent"`
	Stop           json.RawMessage `json:"stop"`
	Stream         bool            `json:"stream"`
	CachePrompt    *bool           `json:"cache_prompt"`
	RepeatPenalty  *float64        `json:"repeat_penalty"`
	ResponseFields []string        `json:"response_fields"`
	prompt.Sampling
	constraintFields
}

func (r *infillRequest) translate() (inference.Prompt, error) {
	p := prompt.New()
	p.Task, p.Texts, p.NoPrefixCache = inference.Complete, []string{r.Prefix + r.Prompt}, !*cmp.Or(r.CachePrompt, new(true))
	p.Infill = &inference.Infill{Suffix: r.Suffix, MinIndent: r.Indent}
	limit := cmp.Or(r.Predict, r.MaxTokens)
	if r.onlyCaches() {
		limit = new(1)
	}
	r.RepetitionPenalty = cmp.Or(r.RepetitionPenalty, r.RepeatPenalty)
	addFile := func(_ string, file struct{ Filename, Text string }) error {
		p.Infill.Files = append(p.Infill.Files, inference.SourceFile{Name: file.Filename, Text: file.Text})
		return nil
	}
	err := cmp.Or(
		r.Apply(&p),
		prompt.SetCount(&p.MaxTokens, "n_predict", limit),
		prompt.SetStop(&p, "stop", r.Stop),
		jsonio.Within("n_indent", &r.Indent, 0, math.MaxInt32),
		jsonio.Each(r.Extra, "input_extra", prompt.MaxParts, addFile),
		r.applyConstraint(&p),
		r.applyEndings(&p),
	)
	return p, err
}

// onlyCaches reports whether an editor is sending its other files ahead of time.
func (r *infillRequest) onlyCaches() bool { return r.Predict != nil && *r.Predict == 0 }

func (api api) infill(w http.ResponseWriter, r *http.Request, body infillRequest) (err error) {
	if body.Model, err = api.relay.ModelOrOnly(body.Model); err != nil {
		return err
	}
	p, err := body.translate()
	if err != nil {
		return err
	}
	request := relay.NewRequest(body.Model, p)
	request.Fields = body.named(infillFields)
	if !body.Stream {
		answer, err := api.relay.One(r.Context(), request)
		if err == nil {
			jsonio.Write(w, http.StatusOK, body.last(answer.Text.String(), answer.Finish))
		}
		return err
	}
	s := infillStream{sse.New(w), &body}
	if err = api.relay.Stream(r.Context(), request, s); err != nil && s.Begun() {
		s.Data(jsonio.Marshal(object{"error": errorBody(jsonio.AsProblem(err))}))
		return nil
	}
	return err
}

type infillStream struct {
	*sse.Stream
	request *infillRequest
}

func (s infillStream) Take(_ int, output *inference.Output) {
	if output.Text != "" && !s.request.onlyCaches() {
		s.Data(jsonio.Marshal(object{"content": output.Text, "stop": false}))
	}
	if output.Finish != nil {
		s.Data(jsonio.Marshal(s.request.last("", output.Finish)))
	}
}

func (r *infillRequest) last(content string, f *inference.Finish) object {
	stop, predicted := "eos", f.CompletionTokens
	switch {
	case r.onlyCaches():
		content, stop, predicted = "", "limit", 0
	case f.Reason == inference.Length:
		stop = "limit"
	case f.StopString != "":
		stop = "word"
	}
	prefilled := f.PromptTokens - f.CachedTokens
	reply := object{
		"content": content, "model": r.Model, "stop": true, "stop_type": stop, "stopping_word": f.StopString, "truncated": false,
		"tokens_evaluated": f.PromptTokens, "tokens_predicted": predicted, "tokens_cached": f.PromptTokens + predicted,
	}
	timings := object{"cache_n": f.CachedTokens}
	addTimings(timings, "prompt", prefilled, f.PromptRate)
	addTimings(timings, "predicted", predicted, f.GenerationRate)
	if reply["timings"] = timings; r.ResponseFields == nil {
		return reply
	}
	chosen := object{}
	for _, path := range r.ResponseFields {
		value, found := reply[path]
		if name, nested := strings.CutPrefix(path, "timings/"); nested {
			value, found = timings[name]
		}
		if found {
			chosen[path] = value
		}
	}
	return chosen
}

func addTimings(timings object, phase string, tokens int, perSecond float64) {
	each := 0.0
	if perSecond > 0 {
		each = 1000 / perSecond
	}
	timings[phase+"_n"], timings[phase+"_ms"] = tokens, each*float64(tokens)
	timings[phase+"_per_token_ms"], timings[phase+"_per_second"] = each, perSecond
}
