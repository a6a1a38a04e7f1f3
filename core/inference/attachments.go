package inference

import (
	"slices"
	"strings"
)

// OmittedAttachment stands in a message for an attachment that the model cannot be shown.
const OmittedAttachment = "[An attachment was left out here, because it cannot be read.]"

// LastUserTurn returns the index of the message that the user has just written, or -1 if the prompt ends
// otherwise. Only there is an attachment that cannot be read worth an error. A client sends all
// other messages again with every turn, so refusing one of them would end the conversation.
//
// A user's message right after a tool's result is no question: agents put what the tool returned there.
func (p Prompt) LastUserTurn() int {
	last := len(p.Messages) - 1
	for last > 0 && p.Messages[last].Role == "system" {
		last--
	}
	if last < 0 || p.Messages[last].Role != "user" || (last > 0 && p.Messages[last-1].Role == "tool") {
		return -1
	}
	return last
}

// WithoutImages returns a copy in which [LeftOut] stands for each image.
func (p Prompt) WithoutImages() Prompt {
	p.Messages = slices.Clone(p.Messages)
	for i, m := range p.Messages {
		p.Messages[i] = m.Without(func(Image) bool { return true })
	}
	return p
}

// Without returns a copy in which [LeftOut] stands, on a line of its own, for each image that matches.
func (m ChatMessage) Without(matches func(Image) bool) ChatMessage {
	var text strings.Builder
	var kept []Image
	done := 0
	for _, image := range m.Images {
		text.WriteString(m.Content[done:image.At])
		if done = image.At; !matches(image) {
			image.At = text.Len()
			kept = append(kept, image)
			continue
		}
		if text.Len() > 0 && !strings.HasSuffix(text.String(), "\n") {
			text.WriteByte('\n')
		}
		text.WriteString(OmittedAttachment)
		if done < len(m.Content) {
			text.WriteByte('\n')
		}
	}
	if len(kept) < len(m.Images) {
		m.Content, m.Images = text.String()+m.Content[done:], kept
	}
	return m
}
