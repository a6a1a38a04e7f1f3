package client

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"exo/core/cluster"
)

// A Message is a turn of a conversation, or a streamed delta of one.
type Message struct {
	Role      string `json:"role"`
	Content   string `json:"content"`
	Reasoning string `json:"reasoning_content,omitempty"`
	// Images are URLs, data URLs included. They come before the text.
	Images []string `json:"-"`
}

// MarshalJSON writes the content as a list of parts if there are images.
func (m Message) MarshalJSON() ([]byte, error) {
	type plain Message
	if len(m.Images) == 0 {
		return json.Marshal(plain(m))
	}
	var parts []map[string]any
	for _, url := range m.Images {
		parts = append(parts, map[string]any{"type": "image_url", "image_url": map[string]string{"url": url}})
	}
	return json.Marshal(map[string]any{"role": m.Role, "content": append(parts, map[string]any{"type": "text", "text": m.Content})})
}

// A ChatRequest is a request for the next turn.
type ChatRequest struct {
	Model       cluster.ModelID `json:"model"`
	Messages    []Message       `json:"messages"`
	MaxTokens   int             `json:"max_tokens,omitempty"`
	Temperature *float64        `json:"temperature,omitempty"`
	Thinking    *bool           `json:"enable_thinking,omitempty"`
}

// Stats are what rank 0 measured. Speeds are in tokens a second.
type Stats struct {
	PromptTokens int     `json:"prompt_tokens"`
	Tokens       int     `json:"generation_tokens"`
	PrefillSpeed float64 `json:"prompt_tps"`
	DecodeSpeed  float64 `json:"generation_tps"`
}

// An Answer is a whole turn, or as much as came before an error.
type Answer struct {
	Message
	Finish string
	Stats  Stats
}

// Chat streams an answer, reporting the prefill's progress and then each delta.
func (c *Client) Chat(ctx context.Context, request ChatRequest, onPrefill func(done, total int), onDelta func(Message)) (answer Answer, _ error) {
	answer.Role = "assistant"
	reply, err := c.open(ctx, http.MethodPost, "/v1/chat/completions", struct {
		ChatRequest
		Stream bool `json:"stream"`
	}{request, true})
	if err != nil {
		return answer, err
	}
	defer reply.Close()
	lines := bufio.NewScanner(reply)
	for lines.Buffer(nil, 16<<20); lines.Scan(); {
		var event struct {
			Error   errorMessage
			Choices []struct {
				Delta  Message
				Finish string `json:"finish_reason"`
			}
			Prefill struct {
				Done  int `json:"processed_tokens"`
				Total int `json:"total_tokens"`
			} `json:"PrefillProgressChunk"`
		}
		switch kind, data, _ := strings.Cut(strings.TrimPrefix(lines.Text(), ": "), " "); {
		case kind == "generation_stats":
			_ = json.Unmarshal([]byte(data), &answer.Stats) // The stats are optional.
		case kind == "prefill_progress" && json.Unmarshal([]byte(data), &event) == nil && event.Prefill.Total > 0:
			onPrefill(event.Prefill.Done, event.Prefill.Total)
		case kind != "data:":
		case data == "[DONE]":
			return answer, nil
		case json.Unmarshal([]byte(data), &event) != nil:
			return answer, cmp.Or(ctx.Err(), errors.New("the node's answer cannot be read"))
		case event.Error != "":
			return answer, errors.New(string(event.Error))
		case len(event.Choices) > 0:
			choice := event.Choices[0]
			answer.Content += choice.Delta.Content
			answer.Reasoning += choice.Delta.Reasoning
			answer.Finish = cmp.Or(choice.Finish, answer.Finish)
			onDelta(choice.Delta)
		}
	}
	return answer, cmp.Or(ctx.Err(), errors.New("the node's answer broke off"))
}

// A BenchResult is one run of the benchmark route. Power is zero where no node reports it.
type BenchResult struct {
	Stats `json:"generation_stats"`
	Power struct {
		Watts float64 `json:"generation_avg_sys_power_watts"`
	} `json:"power_usage"`
}

// Bench generates exactly MaxTokens, without the prefix cache.
func (c *Client) Bench(ctx context.Context, request ChatRequest) (result BenchResult, err error) {
	err = c.callWithoutTimeout(ctx, http.MethodPost, "/bench/chat/completions", request, &result)
	return result, err
}
