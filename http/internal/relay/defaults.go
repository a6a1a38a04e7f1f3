package relay

import (
	"cmp"

	"exo/core/cluster"
	"exo/core/inference"
)

// withDefaults fills in unset sampling parameters from the model's catalogue entry.
func withDefaults(prompt inference.Prompt, entry cluster.CatalogEntry) inference.Prompt {
	defaults := &entry.Sampling
	if prompt.Thinking != nil && *prompt.Thinking {
		defaults = cmp.Or(entry.Thinking, defaults)
	} else if prompt.Thinking != nil {
		defaults = cmp.Or(entry.NonThinking, defaults)
	}
	s := &prompt.Sampling
	s.Temperature = cmp.Or(s.Temperature, defaults.Temperature)
	s.TopP = cmp.Or(s.TopP, defaults.TopP)
	s.TopK = cmp.Or(s.TopK, defaults.TopK)
	s.MinP = cmp.Or(s.MinP, defaults.MinP)
	s.RepetitionPenalty = cmp.Or(s.RepetitionPenalty, defaults.RepetitionPenalty)
	s.PresencePenalty = cmp.Or(s.PresencePenalty, defaults.PresencePenalty)
	s.FrequencyPenalty = cmp.Or(s.FrequencyPenalty, defaults.FrequencyPenalty)
	return prompt
}
