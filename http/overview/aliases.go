package overview

import "exo/core/cluster"

// An Alias is another name for a model.
type Alias struct {
	Name  string          `json:"name"`
	Model cluster.ModelID `json:"model"`
	Defaults
}

// Defaults fill in what a request leaves unset.
type Defaults struct {
	System                string   `json:"system,omitempty"`
	ContextLength         *int     `json:"context_length,omitempty"`
	MaxTokens             *int     `json:"max_tokens,omitempty"`
	Stop                  []string `json:"stop,omitempty"`
	Temperature           *float64 `json:"temperature,omitempty"`
	TopP                  *float64 `json:"top_p,omitempty"`
	TopK                  *int     `json:"top_k,omitempty"`
	MinP                  *float64 `json:"min_p,omitempty"`
	RepetitionPenalty     *float64 `json:"repetition_penalty,omitempty"`
	RepetitionContextSize *int     `json:"repetition_context_size,omitempty"`
	PresencePenalty       *float64 `json:"presence_penalty,omitempty"`
	FrequencyPenalty      *float64 `json:"frequency_penalty,omitempty"`
}

// AliasOf describes an alias.
func AliasOf(name string, spec cluster.AliasSpec) Alias {
	s := spec.Sampling
	defaults := Defaults{
		System: spec.System, Stop: spec.Stop, Temperature: s.Temperature, TopP: s.TopP, TopK: s.TopK, MinP: s.MinP,
		RepetitionPenalty: s.RepetitionPenalty, RepetitionContextSize: s.RepetitionWindow, PresencePenalty: s.PresencePenalty, FrequencyPenalty: s.FrequencyPenalty,
	}
	if spec.Context > 0 {
		defaults.ContextLength = &spec.Context
	}
	if spec.MaxTokens > 0 {
		defaults.MaxTokens = &spec.MaxTokens
	}
	return Alias{cluster.AliasName(name), spec.Model, defaults}
}

// A Description is what a name stands for.
type Description struct {
	// Alias has no Name unless the name is one. Its sampling defaults include the catalogue's.
	Alias
	// Base is the model that an adapter runs on, and otherwise empty.
	Base         cluster.ModelID `json:"base"`
	Family       string          `json:"family"`
	Format       string          `json:"format"`
	Quantization string          `json:"quantization"`
	Bytes        int64           `json:"bytes"`
	Layers       int             `json:"layers"`
	Capabilities []string        `json:"capabilities"`
	// ContextLimit is the least of the model's context, its instances' and the alias's.
	ContextLimit int `json:"context_limit"`
	// ContextInMemory is about how many tokens its instances have memory for now, or zero if it is not loaded.
	ContextInMemory int    `json:"context_in_memory"`
	Template        string `json:"template"`
}
