package prompt

import (
	"bytes"
	"encoding/json"
	"slices"

	"exo/core/inference"
	"exo/http/internal/jsonio"
)

// Instruct adds a system message after the leading ones. It cannot go last, since a final assistant message
// is a prefix to continue.
func Instruct(p *inference.Prompt, text string) {
	addSystem(p, inference.ChatMessage{Role: "system", Content: text})
}

// Imply is [Instruct] for a text that the client did not give as a system prompt, and that leaves an alias's in place.
func Imply(p *inference.Prompt, text string) {
	addSystem(p, inference.ChatMessage{Role: "system", Content: text, Implied: true})
}

func addSystem(p *inference.Prompt, message inference.ChatMessage) {
	at := slices.IndexFunc(p.Messages, func(m inference.ChatMessage) bool { return m.Role != "system" })
	if at < 0 {
		at = len(p.Messages)
	}
	if message.Content != "" {
		p.Messages = slices.Insert(p.Messages, at, message)
	}
}

// CheckMessages rejects an empty conversation, and one so long that rendering its chat template would stall
// the runner's other requests.
func CheckMessages(p *inference.Prompt, field string) error {
	calls := 0
	for _, m := range p.Messages {
		calls += len(m.Calls)
	}
	switch {
	case len(p.Messages) == 0:
		return jsonio.Invalid(field, "must have at least one message")
	case len(p.Messages) > MaxMessages || calls > MaxMessages:
		return jsonio.Invalid(field, "must come to at most %d messages, and as many calls", MaxMessages)
	}
	return nil
}

// Arguments returns the text of an earlier call's arguments, which clients send as an object or
// as a string.
func Arguments(data []byte) string {
	if text, ok := jsonio.AsString(data); ok && text != "" {
		return text
	} else if ok || jsonio.IsNull(data) {
		return "{}"
	}
	return Compact(data)
}

// Compact returns valid JSON without its white space, which would only cost tokens.
func Compact(data []byte) string {
	var text bytes.Buffer
	_ = json.Compact(&text, data) // It has been parsed as a part of the body.
	return text.String()
}
