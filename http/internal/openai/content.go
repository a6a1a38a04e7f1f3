package openai

import (
	"cmp"
	"encoding/json"
	"strings"

	"exo/core/wire"
	"exo/http/internal/jsonio"
	"exo/http/internal/prompt"
)

// What is here reads the same in Chat Completions and in Responses.

var roles = map[string]string{"developer": "system", "function": "tool"}

func readRole(field, role string, others ...string) (string, error) {
	return cmp.Or(roles[role], role), jsonio.OneOf(field, role, append([]string{"system", "developer", "user", "assistant"}, others...)...)
}

type part struct {
	Type    string `json:"type"`
	Text    string `json:"text"`
	Refusal string `json:"refusal"`
}

// readText takes a string, a part, or an array of parts.
func readText(field string, data []byte) (string, error) {
	if text, ok := jsonio.AsString(data); ok {
		return text, nil
	}
	var texts []string
	err := jsonio.OneOrEach(data, field, prompt.MaxParts, func(field string, p part) error {
		switch p.Type {
		case "text", "input_text", "output_text", "summary_text", "reasoning_text", "refusal":
			texts = append(texts, cmp.Or(p.Text, p.Refusal))
			return nil
		}
		return jsonio.Invalid(field+".type", "only text is supported, not %.40q", p.Type)
	})
	return strings.Join(texts, "\n"), err
}

type jsonSchema struct {
	Description string          `json:"description"`
	Schema      json.RawMessage `json:"schema"`
}

// setFormat enforces a schema whether or not the client calls it strict.
func setFormat(p *wire.Prompt, field, kind, schemaField string, s jsonSchema) error {
	switch kind {
	case "json_schema":
		prompt.Instruct(p, s.Description)
		return prompt.SetSchema(p, schemaField+".schema", s.Schema)
	case "json_object":
		p.Schema = prompt.AnyObject
	}
	return jsonio.OneOf(field+".type", cmp.Or(kind, "text"), "text", "json_object", "json_schema")
}

// Open models have no setting for their verbosity, but they can be asked.
var verbosities = map[string]string{"low": "Keep your answers short.", "high": "Answer in detail."}

func setVerbosity(p *wire.Prompt, field, level string) error {
	prompt.Instruct(p, verbosities[level])
	return jsonio.OneOf(field, cmp.Or(level, "medium"), "low", "medium", "high")
}
