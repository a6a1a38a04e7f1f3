package relay

import (
	"context"

	"exo/core/inference"
)

// Count returns the tokens that a request's one prompt would take.
func (r *Relay) Count(ctx context.Context, request Request) (int, error) {
	request.Prompts[0].Task = inference.Count
	answers := make(Answers, 1)
	if err := r.Run(ctx, request, answers); err != nil {
		return 0, err
	}
	return answers[0].Finish.PromptTokens, nil
}
