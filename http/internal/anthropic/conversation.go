package anthropic

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"exo/core/wire"
	"exo/http/internal/jsonio"
	"exo/http/internal/prompt"
)

// metadataLine differs in each of Claude Code's requests, and would defeat the prefix cache.
var metadataLine = regexp.MustCompile(`(?m)^x-anthropic-.*;[ \t\r]*\n?`)

type turn struct {
	Role    string          `json:"role"`
	Content json.RawMessage `json:"content"`
}

// A block has the fields of all the kinds of content block.
type block struct {
	Type      string `json:"type"`
	Text      string `json:"text"`
	Thinking  string `json:"thinking"`
	Signature string `json:"signature"`

	ID        string          `json:"id"`
	Name      string          `json:"name"`
	Input     json.RawMessage `json:"input"`
	ToolUseID string          `json:"tool_use_id"`
	Content   json.RawMessage `json:"content"`
	IsError   bool            `json:"is_error"`
	ToolName  string          `json:"tool_name"`

	Title   string          `json:"title"`
	Context string          `json:"context"`
	Source  json.RawMessage `json:"source"`
	// Citations is a switch in a document, and a list in the text of an earlier answer.
	Citations json.RawMessage `json:"citations"`
}

func (b block) wantsCitations() bool {
	var citations struct{ Enabled bool }
	return json.Unmarshal(b.Citations, &citations) == nil && citations.Enabled
}

// A conversation turns blocks into messages.
type conversation struct {
	prompt *wire.Prompt
	// referenced are the tools that have been called or found, and so are deferred no more.
	referenced map[string]bool
}

func eachBlock(field string, data []byte, visit func(field string, b block) error) error {
	if text, ok := jsonio.AsString(data); ok {
		return visit(field, block{Type: "text", Text: text})
	}
	return jsonio.Each(data, field, prompt.MaxParts, visit)
}

func (c *conversation) setSystem(data []byte) error {
	text, err := c.text("system", data, 0)
	if text = strings.TrimLeft(metadataLine.ReplaceAllString(text, ""), "\n"); text != "" {
		c.prompt.Messages = slices.Insert(c.prompt.Messages, 0, wire.ChatMessage{Role: "system", Content: text})
	}
	return err
}

func (c *conversation) add(field string, t turn) error {
	if err := cmp.Or(jsonio.OneOf(field+".role", t.Role, "user", "assistant", "system"), jsonio.Required(field+".content", t.Content)); err != nil {
		return err
	}
	message := wire.ChatMessage{Role: t.Role}
	var content prompt.Content
	var thoughts []string
	before := len(c.prompt.Messages)
	err := eachBlock(field+".content", t.Content, func(field string, b block) error {
		switch {
		case b.Type == "thinking":
			thoughts = append(thoughts, cmp.Or(b.Thinking, unseal(b.Signature)))
		case b.Type == "redacted_thinking": // Only Anthropic can read it.
		case b.Type == "tool_use" && t.Role == "assistant":
			c.referenced[b.Name] = true
			message.Calls = append(message.Calls, wire.ToolCall{ID: b.ID, Name: b.Name, Arguments: prompt.Arguments(b.Input)})
		case b.Type == "tool_result":
			return c.addResult(field, b)
		default:
			return c.addPart(&content, field, b)
		}
		return nil
	})
	err, message.Reasoning = cmp.Or(err, content.PutIn(&message)), strings.Join(thoughts, "\n")
	if onlyResults := len(c.prompt.Messages) > before && content.Empty(); !onlyResults {
		c.prompt.Messages = append(c.prompt.Messages, message)
	}
	if err == nil && len(c.prompt.Messages) > prompt.MaxMessages {
		return jsonio.Invalid("messages", "must come to at most %d messages and tool results", prompt.MaxMessages)
	}
	return err
}

func (c *conversation) addResult(field string, b block) error {
	var content prompt.Content
	if b.IsError {
		content.Label("Error: ")
	}
	result := wire.ChatMessage{Role: "tool", CallID: b.ToolUseID}
	err := eachBlock(field+".content", b.Content, func(field string, b block) error { return c.addPart(&content, field, b) })
	err = cmp.Or(err, content.PutIn(&result))
	c.prompt.Messages = append(c.prompt.Messages, result)
	return err
}

func (c *conversation) addPart(content *prompt.Content, field string, b block) error {
	if b.Type != "image" {
		text, err := c.textOf(field, b, maxNesting)
		content.AddText(text)
		return err
	}
	var source struct {
		Type string `json:"type"`
		Data string `json:"data"`
		URL  string `json:"url"`
	}
	field += ".source"
	if err := cmp.Or(jsonio.Required(field, b.Source), jsonio.Decode(b.Source, field, &source)); err != nil {
		return err
	}
	return cmp.Or(jsonio.OneOf(field+".type", source.Type, "base64", "url"), content.AddImage(field, cmp.Or(source.Data, source.URL)))
}

// maxNesting lets a document or a search result hold text, but no further document.
const maxNesting = 1

func (c *conversation) text(field string, data []byte, nesting int) (string, error) {
	var texts []string
	err := eachBlock(field, data, func(field string, b block) error {
		text, err := c.textOf(field, b, nesting)
		texts = append(texts, text)
		return err
	})
	return strings.Join(texts, "\n"), err
}

func (c *conversation) textOf(field string, b block, nesting int) (string, error) {
	switch {
	case b.Type == "text":
		return b.Text, nil
	case b.wantsCitations():
		return "", jsonio.Invalid(field+".citations", "are not supported")
	case b.Type == "tool_reference":
		c.referenced[b.ToolName] = true
		return "The tool " + b.ToolName + " can now be called.", nil
	case b.Type == "server_tool_use" || b.Type == "mcp_tool_use":
		return "Called " + b.Name + " with " + prompt.Arguments(b.Input), nil
	case strings.HasSuffix(b.Type, "_tool_result"):
		return "Result: " + prompt.Compact(b.Content), nil
	case b.Type == "search_result" && nesting > 0:
		source, _ := jsonio.AsString(b.Source)
		text, err := c.text(field+".content", b.Content, nesting-1)
		return lines(b.Title, source, text), err
	case b.Type == "document" && nesting > 0:
		text, err := c.document(field+".source", b.Source, nesting-1)
		return lines(b.Title, b.Context, text), err
	}
	return "", jsonio.Invalid(field+".type", "%.40q is not supported here", b.Type)
}

func (c *conversation) document(field string, data []byte, nesting int) (string, error) {
	var source struct {
		Type    string          `json:"type"`
		Data    string          `json:"data"`
		Content json.RawMessage `json:"content"`
	}
	if err := cmp.Or(jsonio.Required(field, data), jsonio.Decode(data, field, &source)); err != nil {
		return "", err
	}
	if source.Type == "content" {
		return c.text(field+".content", source.Content, nesting)
	}
	return source.Data, jsonio.OneOf(field+".type", source.Type, "text", "content")
}

func lines(texts ...string) string {
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), "\n")
}
