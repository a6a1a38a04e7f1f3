package openai

import (
	"cmp"
	"net/http"
	"time"

	"exo/core/inference"
	"exo/http/internal/jsonio"
	"exo/http/internal/relay"
)

type benchRequest struct {
	chatRequest
	UsePrefixCache bool `json:"use_prefix_cache"`
}

// A timedAnswer records the time of its first token.
type timedAnswer struct {
	relay.Answers
	firstToken time.Time
}

func (a *timedAnswer) Take(index int, output *inference.Output) {
	if a.firstToken.IsZero() && output.Advances() {
		a.firstToken = time.Now()
	}
	a.Answers.Take(index, output)
}

func (api api) bench(w http.ResponseWriter, r *http.Request, request benchRequest) error {
	c, err := request.translate()
	if err = cmp.Or(err, jsonio.Within("n", request.N, 1, 1)); err != nil {
		return err
	}
	p := &c.request.Prompts[0]
	if p.Schema != "" || p.ToolUse == inference.MustCall {
		return jsonio.Invalid("", "a benchmark never ends early, so it takes no response_format and no forced tool_choice")
	}
	p.Benchmark, p.NoPrefixCache = true, !request.UsePrefixCache
	if c.Stream {
		return api.streamChat(w, r, c)
	}

	stopLogging := logPower(api.relay.Node.View)
	began, answer := time.Now(), &timedAnswer{Answers: make(relay.Answers, 1)}
	err = api.relay.Run(r.Context(), c.request, answer)
	ended, power := time.Now(), stopLogging()
	if err != nil {
		return err
	}
	reply := c.reply(answer.Answers)
	message := reply.Choices[0]["message"].(object)
	for _, field := range []string{"reasoning_content", "name", "tool_calls", "tool_call_id", "function_call"} {
		message[field] = nil
	}
	jsonio.Write(w, http.StatusOK, struct {
		completion
		ServiceTier *string `json:"service_tier"`
		Stats       object  `json:"generation_stats"`
		Power       object  `json:"power_usage"`
	}{reply, nil, generationStats(answer.Answers[0].Finish, "inBytes"), power.usage(began, answer.firstToken, ended)})
	return nil
}

func prefillProgress(model string, p *inference.Prefill) object {
	return object{"PrefillProgressChunk": object{"model": model, "processed_tokens": p.Done, "total_tokens": p.Total}}
}

// generationStats takes the key for byte sizes, which clients expect in snake case in streams and camel
// case elsewhere.
func generationStats(f *inference.Finish, inBytes string) object {
	return object{
		"prompt_tps": f.PromptRate, "generation_tps": f.GenerationRate,
		"prompt_tokens": f.PromptTokens, "generation_tokens": f.CompletionTokens,
		"peak_memory_usage": object{inBytes: f.PeakBytes},
		"prefix_cache_hit":  prefixCacheHit(f),
		"drafted_tokens":    f.DraftedTokens, "accepted_tokens": f.AcceptedTokens,
		"delegated_tokens": f.RemotePrefillTokens,
	}
}

func prefixCacheHit(f *inference.Finish) string {
	switch {
	case f.CachedTokens == 0:
		return "none"
	case f.CachedTokens < f.PromptTokens-1: // The last token is always prefilled.
		return "partial"
	}
	return "exact"
}
