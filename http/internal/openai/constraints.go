package openai

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"

	"exo/core/inference"
	"exo/http/internal/jsonio"
	"exo/http/internal/prompt"
)

const maxStopTokens = 1 << 10

// constraintFields are vLLM's and llama.cpp's extensions. Those that exo lacks are rejected, since a client
// could not tell that they had been ignored.
type constraintFields struct {
	GuidedJSON        json.RawMessage `json:"guided_json"`
	GuidedRegex       json.RawMessage `json:"guided_regex"`
	GuidedChoice      json.RawMessage `json:"guided_choice"`
	GuidedGrammar     json.RawMessage `json:"guided_grammar"`
	StructuredOutputs struct {
		JSON          json.RawMessage `json:"json"`
		JSONObject    bool            `json:"json_object"`
		Regex         json.RawMessage `json:"regex"`
		Choice        json.RawMessage `json:"choice"`
		Grammar       json.RawMessage `json:"grammar"`
		StructuralTag json.RawMessage `json:"structural_tag"`
	} `json:"structured_outputs"`
	Grammar     json.RawMessage `json:"grammar"`
	GrammarLazy bool            `json:"grammar_lazy"`
	JSONSchema  json.RawMessage `json:"json_schema"`

	IgnoreEOS       bool            `json:"ignore_eos"`
	MinTokens       *int            `json:"min_tokens"`
	StopTokenIDs    json.RawMessage `json:"stop_token_ids"`
	AllowedTokenIDs json.RawMessage `json:"allowed_token_ids"`
	BadWords        json.RawMessage `json:"bad_words"`
	PromptLogprobs  *int            `json:"prompt_logprobs"`

	// constraint is the field that has constrained the text, if one has.
	constraint string
}

// applyEndings comes after the token limit is set.
func (f *constraintFields) applyEndings(p *inference.Prompt) error {
	p.IgnoreEOS, p.MinTokens = f.IgnoreEOS, *cmp.Or(f.MinTokens, new(0))
	if f.PromptLogprobs != nil {
		return jsonio.Invalid("prompt_logprobs", "is not supported; use echo and logprobs in /v1/completions")
	}
	return cmp.Or(
		jsonio.Within("min_tokens", f.MinTokens, 0, cmp.Or(p.MaxTokens, math.MaxInt32)),
		prompt.ReadTokens(&p.StopTokens, "stop_token_ids", f.StopTokenIDs, maxStopTokens),
		jsonio.Unsupported("allowed_token_ids", f.AllowedTokenIDs),
		jsonio.Unsupported("bad_words", f.BadWords),
	)
}

// applyConstraint comes after response_format, since a request may have only one of them all.
func (f *constraintFields) applyConstraint(p *inference.Prompt) error {
	nested := &f.StructuredOutputs
	if nested.JSONObject && jsonio.IsNull(nested.JSON) {
		nested.JSON = []byte(prompt.AnyObject)
	}
	if f.GrammarLazy {
		return jsonio.Invalid("grammar_lazy", "is not supported")
	}
	for _, c := range []struct {
		field string
		value []byte
		set   func(*inference.Prompt, string, []byte) error
	}{
		{"structured_outputs.json", nested.JSON, setQuotedSchema}, {"guided_json", f.GuidedJSON, setQuotedSchema},
		{"json_schema", f.JSONSchema, prompt.SetSchema},
		{"structured_outputs.regex", nested.Regex, prompt.SetRegex}, {"guided_regex", f.GuidedRegex, prompt.SetRegex},
		{"structured_outputs.choice", nested.Choice, prompt.SetChoices}, {"guided_choice", f.GuidedChoice, prompt.SetChoices},
		{"structured_outputs.grammar", nested.Grammar, prompt.SetGrammar}, {"guided_grammar", f.GuidedGrammar, prompt.SetGrammar},
		{"grammar", f.Grammar, prompt.SetGrammar},
	} {
		if jsonio.IsNull(c.value) || string(c.value) == `""` {
			continue
		}
		if p.Schema != "" || p.Grammar != nil {
			return jsonio.Invalid(c.field, "cannot be combined with %s", cmp.Or(f.constraint, "response_format"))
		}
		if err := c.set(p, c.field, c.value); err != nil {
			return err
		}
		f.constraint = c.field
	}
	return jsonio.Unsupported("structured_outputs.structural_tag", nested.StructuralTag)
}

// setQuotedSchema also takes a schema as the text of one, as vLLM does.
func setQuotedSchema(p *inference.Prompt, field string, data []byte) error {
	if text, quoted := jsonio.AsString(data); quoted {
		var inner json.RawMessage
		if json.Unmarshal([]byte(text), &inner) != nil {
			return jsonio.Invalid(field, "must be a JSON Schema")
		}
		data = inner
	}
	return prompt.SetSchema(p, field, data)
}

// named adds the constraint's field to a dialect's names for what a runner may reject.
func (f *constraintFields) named(fields map[string]string) map[string]string {
	if f.constraint != "" {
		fields = maps.Clone(fields)
		fields["schema"], fields["grammar"] = f.constraint, f.constraint
	}
	return fields
}
