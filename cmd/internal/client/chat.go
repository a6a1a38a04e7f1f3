package client

import (
	"context"
	"encoding/json"
	"net/http"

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
	Seed        *int64          `json:"seed,omitempty"`
	// Schema, if set, is a JSON Schema for the answer.
	Schema json.RawMessage `json:"-"`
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
