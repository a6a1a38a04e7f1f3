package openai

import (
	"bytes"
	"cmp"
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"exo/core/wire"
	"exo/http/internal/jsonio"
)

const (
	maxMessages    = 1 << 14
	maxParts       = 1 << 10
	maxStops       = 64
	maxStopBytes   = 1 << 10
	maxTopLogprobs = 20
	maxModelBytes  = 256
)

// chatRequest has every field that could change the answer, so that none is ignored in silence.
type chatRequest struct {
	Model         string          `json:"model"`
	Messages      json.RawMessage `json:"messages"`
	Stream        bool            `json:"stream"`
	StreamOptions struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`

	MaxTokens           *int            `json:"max_tokens"`
	MaxCompletionTokens *int            `json:"max_completion_tokens"`
	Stop                json.RawMessage `json:"stop"`
	Seed                *int64          `json:"seed"`
	Logprobs            bool            `json:"logprobs"`
	TopLogprobs         *int            `json:"top_logprobs"`
	ReasoningEffort     string          `json:"reasoning_effort"`
	EnableThinking      *bool           `json:"enable_thinking"`

	Temperature           *float64 `json:"temperature"`
	TopP                  *float64 `json:"top_p"`
	TopK                  *int     `json:"top_k"`
	MinP                  *float64 `json:"min_p"`
	RepetitionPenalty     *float64 `json:"repetition_penalty"`
	RepetitionContextSize *int     `json:"repetition_context_size"`
	PresencePenalty       *float64 `json:"presence_penalty"`
	FrequencyPenalty      *float64 `json:"frequency_penalty"`

	N              *int            `json:"n"`
	Tools          json.RawMessage `json:"tools"`
	Functions      json.RawMessage `json:"functions"`
	LogitBias      json.RawMessage `json:"logit_bias"`
	Audio          json.RawMessage `json:"audio"`
	ResponseFormat struct {
		Type string `json:"type"`
	} `json:"response_format"`
}

type chatMessage struct {
	Role         string          `json:"role"`
	Content      json.RawMessage `json:"content"`
	Name         string          `json:"name"`
	ToolCalls    json.RawMessage `json:"tool_calls"`
	FunctionCall json.RawMessage `json:"function_call"`
}

type contentPart struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

// prompt checks the request and translates it. It fixes the seed and the date, which every attempt
// at the request has to share.
func (r *chatRequest) prompt(now time.Time) (wire.Prompt, error) {
	messages, messagesErr := readMessages(r.Messages)
	stop, stopErr := readStop(r.Stop)
	if err := cmp.Or(r.checkModel(), messagesErr, stopErr, r.checkRanges(), r.checkSupported()); err != nil {
		return wire.Prompt{}, err
	}
	prompt := wire.Prompt{
		Messages:    messages,
		MaxTokens:   *cmp.Or(r.MaxCompletionTokens, r.MaxTokens, new(0)),
		Stop:        stop,
		Seed:        uint64(*cmp.Or(r.Seed, new(rand.Int64()))),
		Date:        now.Format(time.DateOnly),
		Logprobs:    r.Logprobs,
		TopLogprobs: *cmp.Or(r.TopLogprobs, new(0)),
		Sampling: wire.Sampling{
			Temperature: r.Temperature, TopP: r.TopP, TopK: r.TopK, MinP: r.MinP,
			RepetitionPenalty: r.RepetitionPenalty, RepetitionWindow: r.RepetitionContextSize,
			PresencePenalty: r.PresencePenalty, FrequencyPenalty: r.FrequencyPenalty,
		},
	}
	prompt.Thinking, prompt.ReasoningEffort = r.thinking()
	return prompt, nil
}

// thinking derives either setting from the other, since templates differ in which they read.
func (r *chatRequest) thinking() (*bool, string) {
	switch {
	case r.EnableThinking == nil && r.ReasoningEffort != "":
		return new(r.ReasoningEffort != "none"), r.ReasoningEffort
	case r.EnableThinking == nil || r.ReasoningEffort != "":
		return r.EnableThinking, r.ReasoningEffort
	case *r.EnableThinking:
		return r.EnableThinking, "medium"
	default:
		return r.EnableThinking, "none"
	}
}

func (r *chatRequest) checkModel() error {
	if r.Model == "" || len(r.Model) > maxModelBytes {
		return jsonio.Invalid("model", "must name a model, in at most %d bytes", maxModelBytes)
	}
	return nil
}

func (r *chatRequest) checkRanges() error {
	if r.TopLogprobs != nil && *r.TopLogprobs > 0 && !r.Logprobs {
		return jsonio.Invalid("top_logprobs", "needs logprobs to be true")
	}
	return cmp.Or(
		within("max_tokens", r.MaxTokens, 1, math.MaxInt32),
		within("max_completion_tokens", r.MaxCompletionTokens, 1, math.MaxInt32),
		within("seed", r.Seed, 0, math.MaxInt64),
		within("top_logprobs", r.TopLogprobs, 0, maxTopLogprobs),
		within("temperature", r.Temperature, 0, 2),
		within("top_p", r.TopP, 0, 1),
		within("top_k", r.TopK, 0, math.MaxInt32),
		within("min_p", r.MinP, 0, 1),
		within("repetition_penalty", r.RepetitionPenalty, 0.01, 100),
		within("repetition_context_size", r.RepetitionContextSize, 1, math.MaxInt32),
		within("presence_penalty", r.PresencePenalty, -2, 2),
		within("frequency_penalty", r.FrequencyPenalty, -2, 2),
		oneOf("reasoning_effort", cmp.Or(r.ReasoningEffort, "none"), "none", "minimal", "low", "medium", "high", "xhigh"),
	)
}

func (r *chatRequest) checkSupported() error {
	return cmp.Or(
		within("n", r.N, 1, 1),
		oneOf("response_format.type", cmp.Or(r.ResponseFormat.Type, "text"), "text"),
		absent("tools", r.Tools),
		absent("functions", r.Functions),
		absent("logit_bias", r.LogitBias),
		absent("audio", r.Audio),
	)
}

func within[T int | int64 | float64](field string, value *T, low, high T) error {
	switch {
	case value == nil || (low <= *value && *value <= high):
		return nil
	case low == high:
		return jsonio.Invalid(field, "only %v is supported, not %v", low, *value)
	default:
		return jsonio.Invalid(field, "must be from %v to %v, not %v", low, high, *value)
	}
}

func oneOf(field, value string, allowed ...string) error {
	if slices.Contains(allowed, value) {
		return nil
	}
	return jsonio.Invalid(field, `must be "%s", not %.40q`, strings.Join(allowed, `" or "`), value)
}

func absent(field string, value json.RawMessage) error {
	if isNull(value) || len(bytes.Trim(value, "[]{} \t\r\n")) == 0 {
		return nil
	}
	return jsonio.Invalid(field, "is not supported")
}

func isNull(value json.RawMessage) bool { return len(value) == 0 || string(value) == "null" }

func readMessages(data json.RawMessage) ([]wire.ChatMessage, error) {
	if isNull(data) {
		return nil, jsonio.Invalid("messages", "is required")
	}
	var messages []wire.ChatMessage
	err := jsonio.Each(data, "messages", maxMessages, func(field string, m chatMessage) error {
		content, contentErr := readContent(field+".content", m.Content)
		if m.Role == "developer" {
			m.Role = "system"
		}
		messages = append(messages, wire.ChatMessage{Role: m.Role, Content: content, Name: m.Name})
		return cmp.Or(
			oneOf(field+".role", m.Role, "system", "developer", "user", "assistant", "tool"),
			absent(field+".tool_calls", m.ToolCalls),
			absent(field+".function_call", m.FunctionCall),
			contentErr,
		)
	})
	if err == nil && len(messages) == 0 {
		err = jsonio.Invalid("messages", "must have at least one message")
	}
	return messages, err
}

// readContent takes a string, a text part, or an array of text parts.
func readContent(field string, data json.RawMessage) (text string, err error) {
	switch {
	case isNull(data):
		return "", jsonio.Invalid(field, "is required")
	case data[0] == '{':
		data = slices.Concat([]byte("["), data, []byte("]"))
	case data[0] != '[':
		err = jsonio.Decode(data, field, &text)
		return text, err
	}
	var parts []string
	err = jsonio.Each(data, field, maxParts, func(field string, part contentPart) error {
		parts = append(parts, part.Text)
		return oneOf(field+".type", part.Type, "text")
	})
	return strings.Join(parts, "\n"), err
}

// readStop takes a string or an array of them.
func readStop(data json.RawMessage) (stops []string, err error) {
	add := func(field, stop string) error {
		if stop == "" || len(stop) > maxStopBytes {
			return jsonio.Invalid(field, "must be from 1 to %d bytes long", maxStopBytes)
		}
		stops = append(stops, stop)
		return nil
	}
	switch {
	case isNull(data):
	case data[0] == '[':
		err = jsonio.Each(data, "stop", maxStops, add)
	default:
		var stop string
		if err = jsonio.Decode(data, "stop", &stop); err == nil {
			err = add("stop", stop)
		}
	}
	return stops, err
}
