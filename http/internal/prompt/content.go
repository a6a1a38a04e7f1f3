package prompt

import (
	"cmp"
	"encoding/json"
	"strings"

	"exo/core/inference"
	"exo/http/internal/jsonio"
)

// A Content gathers a message's texts and images, in their order.
type Content struct {
	text      strings.Builder
	images    []inference.Image
	afterText bool
	parts     int
}

// AddText begins a new line if it follows another text.
func (c *Content) AddText(text string) {
	if c.afterText {
		c.text.WriteByte('\n')
	}
	c.text.WriteString(text)
	c.afterText, c.parts = true, c.parts+1
}

// Label puts a word before the first part.
func (c *Content) Label(word string) { c.text.WriteString(word) }

// AddImage takes a URL or base64, which is read only when the request runs.
func (c *Content) AddImage(field, source string) {
	if source == "" {
		c.AddUnreadable(field, "must be an image's URL, or the image in base64")
	} else {
		c.attach(inference.Image{Field: field, Source: source})
	}
}

// AddUnreadable takes an attachment that no model here can read. Its place in the conversation
// decides whether the request is refused for that flaw, or goes on without it.
func (c *Content) AddUnreadable(field, flaw string) {
	c.attach(inference.Image{Field: field, Unreadable: flaw})
}

func (c *Content) attach(image inference.Image) {
	image.At = c.text.Len()
	c.images = append(c.images, image)
	c.afterText, c.parts = false, c.parts+1
}

// AddImages takes a list of them.
func (c *Content) AddImages(field string, sources json.RawMessage) error {
	return jsonio.Each(sources, field, MaxParts, func(field, source string) error {
		c.AddImage(field, source)
		return nil
	})
}

// Empty reports whether nothing has been added, not even an empty text.
func (c *Content) Empty() bool { return c.parts == 0 }

// PutIn gives a message that has its role this content.
func (c *Content) PutIn(message *inference.ChatMessage) error {
	message.Content, message.Images = c.text.String(), c.images
	switch {
	case len(c.images) == 0 || message.Role == "user" || message.Role == "tool":
	case message.Role == "assistant": // Another vendor's model may have made them.
		*message = message.Without(func(inference.Image) bool { return true })
	default:
		return jsonio.Invalid(c.images[0].Field, "%s", cmp.Or(c.images[0].Unreadable, "only users and tools can send images"))
	}
	return nil
}
