package openai

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"exo/core/inference"
	"exo/http/internal/jsonio"
	"exo/http/internal/prompt"
)

// This file parses what Chat Completions and Responses have in common.

var roles = map[string]string{"developer": "system", "function": "tool"}

func readRole(field, role string, others ...string) (string, error) {
	return cmp.Or(roles[role], role), jsonio.OneOf(field, role, append([]string{"system", "developer", "user", "assistant"}, others...)...)
}

type part struct {
	Type     string          `json:"type"`
	Text     string          `json:"text"`
	Refusal  string          `json:"refusal"`
	ImageURL json.RawMessage `json:"image_url"`
	// Thinking is a string, or in Mistral's API a list of parts.
	Thinking json.RawMessage `json:"thinking"`
	// EncryptedContent is plain text, unless it comes from OpenAI's own servers.
	EncryptedContent string `json:"encrypted_content"`
}

// readContent parses a string, a part, or an array of parts. The message's role must be set.
func readContent(message *inference.ChatMessage, field string, data []byte) error {
	var content prompt.Content
	var thoughts []string
	if text, ok := jsonio.AsString(data); ok {
		message.Content = text
		return nil
	}
	err := jsonio.OneOrEach(data, field, prompt.MaxParts, func(field string, p part) error {
		switch p.Type {
		case "text", "input_text", "output_text", "summary_text", "reasoning_text", "refusal", "encrypted_content":
			content.AddText(cmp.Or(p.Text, p.Refusal, p.EncryptedContent))
		case "thinking", "reasoning":
			thought, err := readText(field+".thinking", p.Thinking)
			thoughts = append(thoughts, cmp.Or(thought, p.Text))
			return err
		case "redacted_thinking": // Only its vendor can read it.
		case "image_url", "input_image", "computer_screenshot":
			content.AddImage(field+".image_url", p.imageURL())
		default:
			content.AddUnreadable(field+".type", fmt.Sprintf("only text and images are supported, not %.40q", p.Type))
		}
		return nil
	})
	if message.Role == "assistant" {
		message.Reasoning = strings.Join(thoughts, "\n")
	}
	return cmp.Or(err, content.PutIn(message))
}

// imageURL is in an object in Chat Completions, and bare in Responses.
func (p part) imageURL() string {
	var wrapped struct{ URL string }
	if url, ok := jsonio.AsString(p.ImageURL); ok || json.Unmarshal(p.ImageURL, &wrapped) != nil {
		return url
	}
	return wrapped.URL
}

// readText parses content that cannot have images.
func readText(field string, data []byte) (string, error) {
	var message inference.ChatMessage
	err := readContent(&message, field, data)
	return message.Content, err
}

type jsonSchema struct {
	Description string          `json:"description"`
	Schema      json.RawMessage `json:"schema"`
}

// setFormat enforces a schema whether or not the client calls it strict.
func setFormat(p *inference.Prompt, field, kind, schemaField string, s jsonSchema) error {
	switch kind {
	case "json_schema":
		prompt.Imply(p, s.Description)
		return prompt.SetSchema(p, schemaField+".schema", s.Schema)
	case "json_object":
		p.Schema = prompt.AnyObject
	}
	return jsonio.OneOf(field+".type", cmp.Or(kind, "text"), "text", "json_object", "json_schema")
}

// Open models have no verbosity setting, so it becomes an instruction.
var verbosities = map[string]string{"low": "Keep your answers short.", "high": "Answer in detail."}

func setVerbosity(p *inference.Prompt, field, level string) error {
	prompt.Imply(p, verbosities[level])
	return jsonio.OneOf(field, cmp.Or(level, "medium"), "low", "medium", "high")
}
