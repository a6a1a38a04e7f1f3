package prompt

import (
	"cmp"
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

// Label prefixes the content. Call it before adding parts.
func (c *Content) Label(word string) { c.text.WriteString(word) }

// AddImage takes a URL or base64. It is fetched and decoded only when the request runs.
func (c *Content) AddImage(field, source string) {
	if source == "" {
		c.AddUnreadable(field, "must be an image's URL, or the image in base64")
	} else {
		c.attach(inference.Image{Field: field, Source: source})
	}
}

// AddUnreadable adds an unsupported attachment. In the last user turn it fails the request with this
// reason, and elsewhere it is dropped.
func (c *Content) AddUnreadable(field, reason string) {
	c.attach(inference.Image{Field: field, Unreadable: reason})
}

func (c *Content) attach(image inference.Image) {
	image.At = c.text.Len()
	c.images = append(c.images, image)
	c.afterText, c.parts = false, c.parts+1
}

// Empty reports whether nothing has been added, not even an empty text.
func (c *Content) Empty() bool { return c.parts == 0 }

// PutIn sets a message's content. The message's role must be set.
func (c *Content) PutIn(message *inference.ChatMessage) error {
	message.Content, message.Images = c.text.String(), c.images
	switch {
	case len(c.images) == 0 || message.Role == "user" || message.Role == "tool":
	case message.Role == "assistant": // Drop them: another vendor's model may have generated them.
		*message = message.Without(func(inference.Image) bool { return true })
	default:
		return jsonio.Invalid(c.images[0].Field, "%s", cmp.Or(c.images[0].Unreadable, "only users and tools can send images"))
	}
	return nil
}
