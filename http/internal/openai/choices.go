package openai

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"exo/core/inference"
	"exo/http/internal/jsonio"
	"exo/http/internal/prompt"
	"exo/http/internal/relay"
	"exo/http/internal/sse"
)

const (
	maxChoices = 128
	maxBiases  = 1 << 12
)

// choiceRequest has the fields that Chat Completions and Completions share.
type choiceRequest struct {
	Model         string `json:"model"`
	Stream        bool   `json:"stream"`
	StreamOptions struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
	N         *int               `json:"n"`
	MaxTokens *int               `json:"max_tokens"`
	Stop      json.RawMessage    `json:"stop"`
	LogitBias map[string]float64 `json:"logit_bias"`
	prompt.Sampling
	ResponseFormat struct {
		Type       string     `json:"type"`
		JSONSchema jsonSchema `json:"json_schema"`
	} `json:"response_format"`
	constraintFields
}

func (r *choiceRequest) apply(p *inference.Prompt) error {
	return cmp.Or(
		r.Apply(p),
		r.applyBias(p),
		jsonio.Within("n", r.N, 1, maxChoices),
		prompt.SetCount(&p.MaxTokens, "max_tokens", r.MaxTokens),
		prompt.SetStop(p, "stop", r.Stop),
	)
}

func (r *choiceRequest) applyFormat(p *inference.Prompt) error {
	return cmp.Or(
		setFormat(p, "response_format", r.ResponseFormat.Type, "response_format.json_schema", r.ResponseFormat.JSONSchema),
		r.applyConstraint(p),
		r.applyEndings(p),
	)
}

func (r *choiceRequest) applyBias(p *inference.Prompt) error {
	if len(r.LogitBias) > maxBiases {
		return jsonio.Invalid("logit_bias", "must have at most %d tokens", maxBiases)
	}
	for _, key := range slices.Sorted(maps.Keys(r.LogitBias)) {
		token, err := strconv.ParseUint(key, 10, 31)
		if err != nil {
			return jsonio.Invalid("logit_bias", "must have token ids as its keys, not %.40q", key)
		}
		bias := r.LogitBias[key]
		if err := jsonio.Within("logit_bias", &bias, -100, 100); err != nil {
			return err
		}
		p.Sampling.Bias = append(p.Sampling.Bias, inference.Bias{Token: int32(token), Bias: bias})
	}
	return nil
}

func (r *choiceRequest) choicesEach() int { return *cmp.Or(r.N, new(1)) }

// choices returns n copies of a prompt with different seeds. The first keeps the client's seed.
func (r *choiceRequest) choices(p inference.Prompt) []inference.Prompt {
	const stride = 0x9e3779b97f4a7c15 // Large, to avoid the seeds that a client would try next.
	prompts := slices.Repeat([]inference.Prompt{p}, r.choicesEach())
	for i := range prompts {
		prompts[i].Seed = (p.Seed + uint64(i)*stride) & math.MaxInt64
	}
	return prompts
}

// A completion is a whole reply, or one chunk of a stream.
type completion struct {
	ID      string   `json:"id"`
	Object  string   `json:"object"`
	Created int64    `json:"created"`
	Model   string   `json:"model"`
	Choices []object `json:"choices"`
	Usage   object   `json:"usage,omitempty"`
}

func newCompletion(kind string, request relay.Request) completion {
	return completion{ID: request.ID, Object: kind, Created: time.Now().Unix(), Model: request.Model}
}

// usageTotals sums the usage of all choices. A prompt counts once, however many choices it has.
type usageTotals struct {
	choicesEach                           int
	prompt, cached, completion, reasoning int
}

func (t *usageTotals) add(index int, f *inference.Finish) {
	if index%t.choicesEach == 0 {
		t.prompt += f.PromptTokens
		t.cached += f.CachedTokens
	}
	t.completion += f.CompletionTokens
	t.reasoning += f.ReasoningTokens
}

func (t *usageTotals) usage() object {
	return object{
		"prompt_tokens": t.prompt, "completion_tokens": t.completion, "total_tokens": t.prompt + t.completion,
		"prompt_tokens_details": object{"cached_tokens": t.cached, "audio_tokens": 0},
		"completion_tokens_details": object{
			"reasoning_tokens": t.reasoning, "audio_tokens": 0, "accepted_prediction_tokens": 0, "rejected_prediction_tokens": 0,
		},
	}
}

// A choiceStream sends chunks. Usage gets its own chunk with include_usage, and is otherwise on the last
// one.
type choiceStream struct {
	*sse.Stream
	head          completion
	separateUsage bool
	unfinished    int
	usageTotals   usageTotals
}

func (r *choiceRequest) newStream(events *sse.Stream, kind string, request relay.Request) choiceStream {
	return choiceStream{
		Stream: events, head: newCompletion(kind, request), separateUsage: r.StreamOptions.IncludeUsage,
		unfinished: len(request.Prompts), usageTotals: usageTotals{choicesEach: r.choicesEach()},
	}
}

func (s *choiceStream) chunk(usage object, choices ...object) {
	chunk := s.head
	chunk.Usage, chunk.Choices = usage, append([]object{}, choices...)
	s.Data(jsonio.Marshal(chunk))
}

func (s *choiceStream) finish(index int, finish *inference.Finish, last object) {
	s.usageTotals.add(index, finish)
	switch s.unfinished--; {
	case s.unfinished > 0:
		s.chunk(nil, last)
	case s.separateUsage:
		s.chunk(nil, last)
		s.chunk(s.usageTotals.usage())
	default:
		s.chunk(s.usageTotals.usage(), last)
	}
}

// end finishes the stream, with any error. If the stream has not begun, it returns the error instead.
func (s *choiceStream) end(err error) error {
	if !s.Begun() {
		return err
	}
	if err != nil {
		s.Data(jsonio.Marshal(object{"error": errorBody(jsonio.AsProblem(err))}))
	}
	s.Data([]byte("[DONE]"))
	return nil
}
