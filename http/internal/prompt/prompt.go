// Package prompt has the limits, checks and fields that the dialects share when they build an
// [inference.Prompt]. Every error is a [*jsonio.Problem].
package prompt

import (
	"cmp"
	"math"
	"math/rand/v2"
	"time"

	"exo/core/inference"
	"exo/http/internal/jsonio"
)

// Limits on one request.
const (
	MaxMessages = 1 << 14
	// MaxParts bounds the parts of one message, and its calls.
	MaxParts = 1 << 10
	MaxTools = 1 << 10
	// MaxTokenIDs bounds a prompt that is given as tokens.
	MaxTokenIDs = 1 << 20

	maxSchemaBytes = 256 << 10
	maxStops       = 64
	maxStopBytes   = 1 << 10
	maxTopLogprobs = 20
)

// New returns a prompt with a random seed and today's date, which all its attempts will share.
func New() inference.Prompt {
	return inference.Prompt{Seed: uint64(rand.Int64()), Date: time.Now().Format(time.DateOnly)}
}

// Sampling is embedded in the requests that have these fields.
type Sampling struct {
	Seed                  *int64   `json:"seed"`
	Temperature           *float64 `json:"temperature"`
	TopP                  *float64 `json:"top_p"`
	TopK                  *int     `json:"top_k"`
	MinP                  *float64 `json:"min_p"`
	RepetitionPenalty     *float64 `json:"repetition_penalty"`
	RepetitionContextSize *int     `json:"repetition_context_size"`
	PresencePenalty       *float64 `json:"presence_penalty"`
	FrequencyPenalty      *float64 `json:"frequency_penalty"`
}

// Apply checks the fields and sets them in p.
func (s Sampling) Apply(p *inference.Prompt) error {
	s.Seed, s.TopK = unlessUnset(s.Seed), unlessUnset(s.TopK)
	if s.Seed != nil {
		p.Seed = uint64(*s.Seed)
	}
	p.Sampling = inference.Sampling{
		Temperature: s.Temperature, TopP: s.TopP, TopK: s.TopK, MinP: s.MinP,
		RepetitionPenalty: s.RepetitionPenalty, RepetitionWindow: s.RepetitionContextSize,
		PresencePenalty: s.PresencePenalty, FrequencyPenalty: s.FrequencyPenalty,
	}
	return cmp.Or(
		jsonio.Within("seed", s.Seed, 0, math.MaxInt64),
		jsonio.Within("temperature", s.Temperature, 0, 2),
		jsonio.Within("top_p", s.TopP, 0, 1),
		jsonio.Within("top_k", s.TopK, 0, math.MaxInt32),
		jsonio.Within("min_p", s.MinP, 0, 1),
		jsonio.Within("repetition_penalty", s.RepetitionPenalty, 0.01, 100),
		jsonio.Within("repetition_context_size", s.RepetitionContextSize, 1, math.MaxInt32),
		jsonio.Within("presence_penalty", s.PresencePenalty, -2, 2),
		jsonio.Within("frequency_penalty", s.FrequencyPenalty, -2, 2),
	)
}

// unlessUnset treats -1 as unset, as llama.cpp and vLLM do.
func unlessUnset[T int | int64](value *T) *T {
	if value != nil && *value == -1 {
		return nil
	}
	return value
}

// SetCount sets a limit on tokens, if the request has one. With -1, there is no limit.
func SetCount(count *int, field string, value *int) error {
	if value != nil {
		*count = max(*value, 0)
	}
	return jsonio.Within(field, unlessUnset(value), 1, math.MaxInt32)
}

// SetStop takes a string or an array of them.
func SetStop(p *inference.Prompt, field string, data []byte) error {
	return jsonio.OneOrEach(data, field, maxStops, func(field, stop string) error {
		if stop == "" || len(stop) > maxStopBytes {
			return jsonio.Invalid(field, "must be from 1 to %d bytes long", maxStopBytes)
		}
		p.Stop = append(p.Stop, stop)
		return nil
	})
}

// ReadTokens reads an array of token ids.
func ReadTokens(tokens *[]int32, field string, data []byte, limit int) error {
	return jsonio.Each(data, field, limit, func(field string, token int) error {
		*tokens = append(*tokens, int32(token))
		return jsonio.Within(field, &token, 0, math.MaxInt32)
	})
}

// SetLogprobs sets logprobs and top_logprobs. field is the dialect's name for the latter.
func SetLogprobs(p *inference.Prompt, on bool, field string, top *int) error {
	p.Logprobs, p.TopLogprobs = on, *cmp.Or(top, new(0))
	if p.TopLogprobs > 0 && !on {
		return jsonio.Invalid(field, "needs logprobs to be true")
	}
	return jsonio.Within(field, top, 0, maxTopLogprobs)
}

// SetThinking derives the on/off switch from the effort or the reverse, since chat templates differ in
// which they read. field is the dialect's name for the effort.
func SetThinking(p *inference.Prompt, on *bool, field, effort string) error {
	p.Thinking, p.ReasoningEffort = on, effort
	switch {
	case effort == "max":
		p.ReasoningEffort = "xhigh" // The highest that a template knows.
	case effort == "" && on != nil && *on:
		p.ReasoningEffort = "medium"
	case effort == "" && on != nil:
		p.ReasoningEffort = "none"
	}
	if on == nil && effort != "" {
		p.Thinking = new(effort != "none")
	}
	return jsonio.OneOf(field, cmp.Or(effort, "none"), "none", "minimal", "low", "medium", "high", "xhigh", "max")
}

// AnyObject is the schema of what vendors call JSON mode.
const AnyObject = `{"type":"object"}`

// ReadSchema checks only that a JSON Schema is an object of acceptable size. The runner compiles it.
func ReadSchema(field string, data []byte) (string, error) {
	if jsonio.IsNull(data) || data[0] != '{' {
		return "", jsonio.Invalid(field, "must be a JSON Schema, as an object")
	}
	schema := Compact(data)
	if len(schema) > maxSchemaBytes {
		return "", jsonio.Invalid(field, "has %d bytes, and the limit is %d", len(schema), maxSchemaBytes)
	}
	return schema, nil
}

// SetSchema constrains the output to a schema.
func SetSchema(p *inference.Prompt, field string, data []byte) (err error) {
	p.Schema, err = ReadSchema(field, data)
	return err
}
