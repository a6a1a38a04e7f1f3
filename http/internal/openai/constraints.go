package openai

import (
	"cmp"
	"encoding/json"

	"exo/http/internal/jsonio"
)

// constraintFields are vLLM's and llama.cpp's extensions for constrained decoding. They are rejected, since
// a client could not tell that they had been ignored.
type constraintFields struct {
	GuidedJSON        json.RawMessage `json:"guided_json"`
	GuidedRegex       json.RawMessage `json:"guided_regex"`
	GuidedChoice      json.RawMessage `json:"guided_choice"`
	GuidedGrammar     json.RawMessage `json:"guided_grammar"`
	StructuredOutputs json.RawMessage `json:"structured_outputs"`
	Grammar           json.RawMessage `json:"grammar"`
	JSONSchema        json.RawMessage `json:"json_schema"`
	IgnoreEOS         json.RawMessage `json:"ignore_eos"`
	MinTokens         json.RawMessage `json:"min_tokens"`
	StopTokenIDs      json.RawMessage `json:"stop_token_ids"`
	AllowedTokenIDs   json.RawMessage `json:"allowed_token_ids"`
	BadWords          json.RawMessage `json:"bad_words"`
}

func (f *constraintFields) rejectConstraints() error {
	return cmp.Or(
		jsonio.Unsupported("guided_json", f.GuidedJSON),
		jsonio.Unsupported("guided_regex", f.GuidedRegex),
		jsonio.Unsupported("guided_choice", f.GuidedChoice),
		jsonio.Unsupported("guided_grammar", f.GuidedGrammar),
		jsonio.Unsupported("structured_outputs", f.StructuredOutputs),
		jsonio.Unsupported("grammar", f.Grammar),
		jsonio.Unsupported("json_schema", f.JSONSchema),
		jsonio.Unsupported("ignore_eos", f.IgnoreEOS),
		jsonio.Unsupported("min_tokens", f.MinTokens),
		jsonio.Unsupported("stop_token_ids", f.StopTokenIDs),
		jsonio.Unsupported("allowed_token_ids", f.AllowedTokenIDs),
		jsonio.Unsupported("bad_words", f.BadWords),
	)
}
