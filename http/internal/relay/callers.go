package relay

import (
	"context"

	"exo/core/inference"
	"exo/core/input"
	"exo/http/internal/access"
)

// A UsageFunc adds to a named caller's usage counters.
type UsageFunc func(caller string, requests, promptTokens, generationTokens int)

// admit counts a request against its key's limit until release is called. However many prompts it
// has, it counts once.
func (r *Relay) admit(ctx context.Context, caller access.Caller) (release func(), _ error) {
	if !caller.Limited {
		return func() {}, nil
	}
	ctx = context.WithoutCancel(ctx) // Neither call blocks, and cancelling one of them would leak the slot.
	_, err := r.Node.Ask(ctx, input.Acquire{Hash: caller.ID})
	return func() { _, _ = r.Node.Ask(ctx, input.Release{Hash: caller.ID}) }, err
}

// A meter counts a request's tokens as they arrive, so that a client that disconnects early is counted too.
type meter struct {
	used    UsageFunc
	caller  string
	prompts []int // the prompt tokens counted so far, per prompt
}

func (r *Relay) meter(caller access.Caller, prompts int) meter {
	r.RecordUsage(caller.Name, 1, 0, 0)
	return meter{r.RecordUsage, caller.Name, make([]int, prompts)}
}

func (m meter) take(index int, output *inference.Output) {
	promptTokens, generated := m.prompts[index], len(output.Tokens)
	switch {
	case output.Image != nil:
		generated = 0 // An image's token is a placeholder.
	case output.Finish != nil:
		promptTokens = max(promptTokens, output.Finish.PromptTokens)
	case output.Prefill != nil && output.Position == 0: // After a retry, the total includes replayed tokens.
		promptTokens = max(promptTokens, output.Prefill.Total)
	}
	m.used(m.caller, 0, promptTokens-m.prompts[index], generated)
	m.prompts[index] = promptTokens
}
