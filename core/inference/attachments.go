package inference

import (
	"slices"
	"strings"
)

// OmittedAttachment replaces an attachment that the model cannot take.
const OmittedAttachment = "[An attachment was left out here, because it cannot be read.]"

// LastUserTurn returns the index of the message that the user has just written, or -1 if the prompt ends
// otherwise. Only in that message is an unreadable attachment an error: clients resend the history with
// every turn, so refusing an older message would end the conversation.
//
// A user message right after a tool result does not count, since agents put tool output there.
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

// WithoutImages returns a copy in which [OmittedAttachment] replaces each image.
func (p Prompt) WithoutImages() Prompt {
	p.Messages = slices.Clone(p.Messages)
	for i, m := range p.Messages {
		p.Messages[i] = m.Without(func(Image) bool { return true })
	}
	return p
}

// Without returns a copy in which [OmittedAttachment], on a line of its own, replaces each image that
// matches.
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
