package relay

import (
	"context"

	"exo/core/inference"
	"exo/core/input"
	"exo/http/internal/access"
)

// Used adds to what the caller with a name has used.
type Used func(caller string, requests, promptTokens, generationTokens int)

// admit counts a request against its key's limit until release is called. However many prompts it
// has, it counts once.
func (r *Relay) admit(ctx context.Context, caller access.Caller) (release func(), _ error) {
	if !caller.Limited {
		return func() {}, nil
	}
	ctx = context.WithoutCancel(ctx) // Both are answered at once, and half of a pair would leak.
	_, err := r.Node.Ask(ctx, input.Acquire{Hash: caller.ID})
	return func() { _, _ = r.Node.Ask(ctx, input.Release{Hash: caller.ID}) }, err
}

// A meter counts one request's tokens as they come, so that a client which leaves early pays too.
type meter struct {
	used    Used
	caller  string
	prompts []int // the tokens counted so far for each
}

func (r *Relay) meter(caller access.Caller, prompts int) meter {
	r.Used(caller.Name, 1, 0, 0)
	return meter{r.Used, caller.Name, make([]int, prompts)}
}

func (m meter) take(index int, output *inference.Output) {
	promptTokens, generated := m.prompts[index], len(output.Tokens)
	switch {
	case output.Image != nil:
		generated = 0 // Its token is none of a text's.
	case output.Finish != nil:
		promptTokens = max(promptTokens, output.Finish.PromptTokens)
	case output.Prefill != nil && output.Position == 0: // Later, the total includes replayed tokens.
		promptTokens = max(promptTokens, output.Prefill.Total)
	}
	m.used(m.caller, 0, promptTokens-m.prompts[index], generated)
	m.prompts[index] = promptTokens
}
