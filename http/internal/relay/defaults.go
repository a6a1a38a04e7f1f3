package relay

import (
	"cmp"
	"slices"

	"exo/core/cluster"
	"exo/core/inference"
)

// ApplyDefaults fills in what a request's prompts leave unset: from the alias that it names, then from the
// model's catalogue entry, and then from what Ollama keeps beside the weights.
func (n Names) ApplyDefaults(name string, model cluster.ModelID, prompts []inference.Prompt) {
	alias := cmp.Or(n.Alias(name), &cluster.AliasSpec{})
	entry, _ := n.catalog.Find(n.view.State, model)
	card, _ := n.view.StoredCard(model)
	var first *inference.ChatMessage
	var messages []inference.ChatMessage
	for i := range prompts {
		p := &prompts[i]
		if len(p.Messages) > 0 {
			if first != &p.Messages[0] { // Choices go on sharing their messages.
				first, messages = &p.Messages[0], withSystem(p.Messages, alias.System)
			}
			p.Messages = messages
		}
		if p.MaxTokens = cmp.Or(p.MaxTokens, alias.MaxTokens); len(p.Stop) == 0 {
			p.Stop = alias.Stop
		}
		// Ollama's clients send a small num_ctx unasked, so it only ever takes the place of an alias's.
		if p.ContextLimit = cmp.Or(p.ContextLimit, alias.Context); alias.Context == 0 {
			p.ContextLimit = 0
		}
		for _, defaults := range []*inference.Sampling{&alias.Sampling, samplingOf(entry, p.Thinking), card.Sampling} {
			FillSampling(&p.Sampling, defaults)
		}
	}
}

// withSystem puts a system prompt before a conversation that has none.
func withSystem(messages []inference.ChatMessage, system string) []inference.ChatMessage {
	if system == "" || slices.ContainsFunc(messages, func(m inference.ChatMessage) bool { return m.Role == "system" && !m.Implied }) {
		return messages
	}
	return slices.Concat([]inference.ChatMessage{{Role: "system", Content: system}}, messages)
}

func samplingOf(entry cluster.CatalogEntry, thinking *bool) *inference.Sampling {
	switch {
	case thinking == nil:
		return &entry.Sampling
	case *thinking:
		return cmp.Or(entry.Thinking, &entry.Sampling)
	}
	return cmp.Or(entry.NonThinking, &entry.Sampling)
}

// FillSampling sets the fields that are unset, from defaults that may be nil.
func FillSampling(s, defaults *inference.Sampling) {
	if defaults == nil {
		return
	}
	s.Temperature = cmp.Or(s.Temperature, defaults.Temperature)
	s.TopP = cmp.Or(s.TopP, defaults.TopP)
	s.TopK = cmp.Or(s.TopK, defaults.TopK)
	s.MinP = cmp.Or(s.MinP, defaults.MinP)
	s.RepetitionPenalty = cmp.Or(s.RepetitionPenalty, defaults.RepetitionPenalty)
	s.RepetitionWindow = cmp.Or(s.RepetitionWindow, defaults.RepetitionWindow)
	s.PresencePenalty = cmp.Or(s.PresencePenalty, defaults.PresencePenalty)
	s.FrequencyPenalty = cmp.Or(s.FrequencyPenalty, defaults.FrequencyPenalty)
}
