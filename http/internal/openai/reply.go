package openai

import (
	"net/http"
	"strings"

	"exo/core/wire"
	"exo/http/internal/jsonio"
)

// completion is a whole reply, or one chunk of a stream.
type completion struct {
	ID      string        `json:"id"`
	Object  string        `json:"object"`
	Created int64         `json:"created"`
	Model   string        `json:"model"`
	Choices []choice      `json:"choices"`
	Usage   jsonio.Object `json:"usage,omitempty"`
}

type choice struct {
	Index        int                `json:"index"`
	Message      *message           `json:"message,omitempty"`
	Delta        *message           `json:"delta,omitempty"`
	Logprobs     jsonio.Object      `json:"logprobs"`
	FinishReason *wire.FinishReason `json:"finish_reason"`
}

type message struct {
	Role    string `json:"role,omitempty"`
	Content string `json:"content"`
}

func usageOf(f *wire.Finish) jsonio.Object {
	return jsonio.Object{
		"prompt_tokens":         f.PromptTokens,
		"completion_tokens":     f.CompletionTokens,
		"total_tokens":          f.PromptTokens + f.CompletionTokens,
		"prompt_tokens_details": jsonio.Object{"cached_tokens": f.CachedTokens, "audio_tokens": 0},
		"completion_tokens_details": jsonio.Object{
			"reasoning_tokens": 0, "audio_tokens": 0, "accepted_prediction_tokens": 0, "rejected_prediction_tokens": 0,
		},
	}
}

func (a answer) logprobsOf(tokens []wire.Logprob) jsonio.Object {
	if !a.logprobs {
		return nil
	}
	content := logprobList(tokens)
	for i, token := range tokens {
		content[i]["top_logprobs"] = logprobList(token.Top)
	}
	return jsonio.Object{"content": content, "refusal": nil}
}

func logprobList(tokens []wire.Logprob) []jsonio.Object {
	list := make([]jsonio.Object, len(tokens))
	for i, token := range tokens {
		bytes := make([]int, len(token.Bytes)) // A []byte would be written as base64.
		for j, b := range token.Bytes {
			bytes[j] = int(b)
		}
		list[i] = jsonio.Object{
			"token": strings.ToValidUTF8(string(token.Bytes), "\ufffd"),
			// JSON has no -Inf. OpenAI writes -9999 for a token that is too unlikely.
			"logprob": max(token.Logprob, -9999),
			"bytes":   bytes,
		}
	}
	return list
}

func prefillProgress(model string, p *wire.Prefill) jsonio.Object {
	return jsonio.Object{"PrefillProgressChunk": jsonio.Object{"model": model, "processed_tokens": p.Done, "total_tokens": p.Total}}
}

func generationStats(f *wire.Finish) jsonio.Object {
	return jsonio.Object{
		"prompt_tps": f.PromptRate, "generation_tps": f.GenerationRate,
		"prompt_tokens": f.PromptTokens, "generation_tokens": f.CompletionTokens,
		"peak_memory_usage": jsonio.Object{"in_bytes": f.PeakBytes},
		"prefix_cache_hit":  prefixCacheHit(f),
		"drafted_tokens":    f.DraftedTokens, "accepted_tokens": f.AcceptedTokens,
	}
}

func prefixCacheHit(f *wire.Finish) string {
	switch {
	case f.CachedTokens == 0:
		return "none"
	case f.CachedTokens < f.PromptTokens-1: // The last token is always read.
		return "partial"
	}
	return "exact"
}

func errorBody(p *jsonio.Problem) jsonio.Object {
	kind, code := "invalid_request_error", ""
	switch {
	case p.Status == http.StatusNotFound:
		p.Field, code = "model", "model_not_found"
		p.Message += "; POST /place_instance makes one"
	case p.Status == http.StatusTooManyRequests:
		kind, code = "rate_limit_error", "rate_limit_exceeded"
	case p.Status >= http.StatusInternalServerError:
		kind = "server_error"
	}
	return jsonio.Object{"error": jsonio.Object{
		"message": p.Message, "type": kind, "param": jsonio.OrNull(p.Field), "code": jsonio.OrNull(code),
	}}
}

func writeError(w http.ResponseWriter, err error) {
	p := jsonio.AsProblem(err)
	jsonio.Write(w, p.Status, errorBody(p))
}
