package openai

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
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

func (s imageHandler) bench(w http.ResponseWriter, r *http.Request) error {
	c, err := s.accept(w, r)
	if err != nil {
		return err
	}
	stopLogging, began := logPower(s.relay.Node.View), time.Now()
	err = s.relay.Run(r.Context(), c.request, c)
	ended, power := time.Now(), stopLogging()
	if err != nil {
		return err
	}
	reply := c.reply()
	reply["generation_stats"], reply["power_usage"] = c.stats(), withoutPhases(power.usage(began, began, ended))
	jsonio.Write(w, http.StatusOK, reply)
	return nil
}

func (c *imageJob) stats() object {
	var seconds float64
	var last inference.GeneratedImage
	for _, p := range c.images {
		seconds, last = seconds+float64(p.TookUs)/1e6, *p
	}
	return object{
		"seconds_per_step": seconds / float64(max(last.Steps*len(c.images), 1)), "total_generation_time": seconds,
		"num_inference_steps": last.Steps, "num_images": len(c.images), "image_width": last.Width, "image_height": last.Height,
		"peak_memory_usage": object{"inBytes": c.finish.PeakBytes},
	}
}

// withoutPhases nulls the prefill and decode figures, which image generation does not have.
func withoutPhases(usage object) object {
	for _, figures := range append(slices.Clone(usage["nodes"].([]object)), usage) {
		for name := range figures {
			if strings.HasPrefix(name, "prefill_") || strings.HasPrefix(name, "generation_") {
				figures[name] = nil
			}
		}
	}
	return usage
}
