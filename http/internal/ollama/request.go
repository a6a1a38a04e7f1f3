package ollama

import (
	"cmp"
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"time"

	"exo/core/cluster"
	"exo/core/inference"
	"exo/http/internal/jsonio"
	"exo/http/internal/prompt"
	"exo/http/internal/relay"
)

// modelRequest has the fields that every inference request has.
type modelRequest struct {
	Model     string          `json:"model"`
	KeepAlive json.RawMessage `json:"keep_alive"`
}

func (r *modelRequest) newRequest(prompts ...inference.Prompt) (request relay.Request, err error) {
	request = relay.NewRequest(r.Model, prompts...)
	request.KeepAlive, err = readKeepAlive(r.KeepAlive)
	return request, err
}

// readKeepAlive takes seconds, or a duration such as "5m".
func readKeepAlive(data []byte) (*time.Duration, error) {
	if jsonio.IsNull(data) {
		return nil, nil
	}
	text, _ := jsonio.AsString(data)
	if duration, err := time.ParseDuration(text); err == nil {
		return &duration, nil
	}
	seconds, err := strconv.ParseFloat(cmp.Or(text, string(data)), 64)
	switch {
	case err != nil || math.IsNaN(seconds):
		return nil, jsonio.Invalid("keep_alive", `must be a number of seconds or a duration such as "5m", not %.40s`, data)
	case seconds < 0 || seconds > math.MaxInt32:
		return new(time.Duration(-1)), nil
	}
	return new(time.Duration(seconds * float64(time.Second))), nil
}

// answerRequest is what chat and generate have in common.
type answerRequest struct {
	modelRequest
	Stream      *bool           `json:"stream"`
	Format      json.RawMessage `json:"format"`
	Think       json.RawMessage `json:"think"`
	Logprobs    bool            `json:"logprobs"`
	TopLogprobs *int            `json:"top_logprobs"`
	Options     options         `json:"options"`
}

// options omits Ollama's load-time options, such as num_gpu, which have no effect here. Integers are floats
// because Ollama accepts any number for them.
type options struct {
	NumCtx           *float64        `json:"num_ctx"`
	NumPredict       *float64        `json:"num_predict"`
	Stop             json.RawMessage `json:"stop"`
	Seed             *int64          `json:"seed"`
	Temperature      *float64        `json:"temperature"`
	TopP             *float64        `json:"top_p"`
	TopK             *float64        `json:"top_k"`
	MinP             *float64        `json:"min_p"`
	RepeatPenalty    *float64        `json:"repeat_penalty"`
	RepeatLastN      *float64        `json:"repeat_last_n"`
	PresencePenalty  *float64        `json:"presence_penalty"`
	FrequencyPenalty *float64        `json:"frequency_penalty"`

	Mirostat *float64 `json:"mirostat"`
	TypicalP *float64 `json:"typical_p"`
	TfsZ     *float64 `json:"tfs_z"`
}

func (r *answerRequest) translate(p inference.Prompt, messagesField string) (relay.Request, error) {
	if err := cmp.Or(
		r.Options.apply(&p),
		r.applyFormat(&p),
		r.applyThinking(&p),
		prompt.SetLogprobs(&p, r.Logprobs, "top_logprobs", r.TopLogprobs),
	); err != nil {
		return relay.Request{}, err
	}
	request, err := r.newRequest(p)
	request.Fields = map[string]string{
		"schema": "format", "top_k": "options.top_k", "stop": "options.stop", "messages": messagesField, "input": messagesField,
	}
	return request, err
}

func (r *answerRequest) applyFormat(p *inference.Prompt) (err error) {
	name, isName := jsonio.AsString(r.Format)
	switch {
	case isName && name != "":
		p.Schema, err = prompt.AnyObject, jsonio.OneOf("format", name, "json")
	case !isName && !jsonio.IsNull(r.Format):
		err = prompt.SetSchema(p, "format", r.Format)
	}
	return err
}

func (r *answerRequest) applyThinking(p *inference.Prompt) error {
	if effort, ok := jsonio.AsString(r.Think); ok || jsonio.IsNull(r.Think) {
		return prompt.SetThinking(p, nil, "think", effort)
	}
	var on bool
	if err := jsonio.Decode(r.Think, "think", &on); err != nil {
		return err
	}
	return prompt.SetThinking(p, &on, "think", "")
}

var optionNames = strings.NewReplacer("repetition_penalty", "repeat_penalty", "repetition_context_size", "repeat_last_n")

func (o options) apply(p *inference.Prompt) error {
	s := prompt.Sampling{
		Seed: o.Seed, Temperature: o.Temperature, TopP: o.TopP, TopK: whole(o.TopK), MinP: o.MinP,
		RepetitionPenalty: o.RepeatPenalty, RepetitionContextSize: whole(o.RepeatLastN),
		PresencePenalty: o.PresencePenalty, FrequencyPenalty: o.FrequencyPenalty,
	}
	switch window := *cmp.Or(s.RepetitionContextSize, new(1)); window {
	case 0: // No penalty, not even the model's own.
		s.RepetitionPenalty, s.RepetitionContextSize = new(1.0), nil
	case -1: // The whole context.
		s.RepetitionContextSize = new(math.MaxInt32)
	}
	p.ContextLimit = min(max(*cmp.Or(whole(o.NumCtx), new(0)), 0), cluster.MaxContext)
	limit := whole(o.NumPredict)
	if limit != nil && *limit == -2 { // Fill the context.
		limit = nil
	}
	err := cmp.Or(
		prompt.SetCount(&p.MaxTokens, "num_predict", limit),
		prompt.SetStop(p, "stop", o.Stop),
		jsonio.Within("mirostat", o.Mirostat, 0, 0),
		jsonio.Within("typical_p", o.TypicalP, 1, 1),
		jsonio.Within("tfs_z", o.TfsZ, 1, 1),
	)
	if err = cmp.Or(err, s.Apply(p)); err != nil {
		return jsonio.Invalid("", "options.%s", optionNames.Replace(err.Error()))
	}
	return nil
}

func whole(number *float64) *int {
	if number == nil {
		return nil
	}
	return new(int(min(max(*number, -1<<53), 1<<53)))
}
