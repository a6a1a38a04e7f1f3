package anthropic

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"exo/core/inference"
	"exo/http/internal/jsonio"
	"exo/http/internal/prompt"
)

// metadataLine differs in each of Claude Code's requests, and would defeat the prefix cache.
var metadataLine = regexp.MustCompile(`(?m)^x-anthropic-.*;[ \t\r]*\n?`)

// opaque blocks mean something only to Anthropic's own servers.
var opaque = []string{"redacted_thinking", "fallback", "mcp_tool_listing"}

type turn struct {
	Role    string          `json:"role"`
	Content json.RawMessage `json:"content"`
	// Only system messages have these.
	ClearAt      string `json:"clear_at"`
	OutputConfig *struct {
		Effort string `json:"effort"`
	} `json:"output_config"`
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
	Tabs      json.RawMessage `json:"tabs"`
	// Tool is set in tool_addition and tool_removal blocks.
	Tool struct {
		Name       string `json:"name"`
		Definition *tool  `json:"definition"`
	} `json:"tool"`

	Title   string          `json:"title"`
	Context string          `json:"context"`
	Source  json.RawMessage `json:"source"`
	// Citations is an on/off setting in a document, and a list in the text of an earlier answer.
	Citations json.RawMessage `json:"citations"`
}

func (b block) wantsCitations() bool {
	var citations struct{ Enabled bool }
	return json.Unmarshal(b.Citations, &citations) == nil && citations.Enabled
}

// A conversation turns blocks into messages.
type conversation struct {
	prompt *inference.Prompt
	// referenced are the tools that have been called or found by a search, which ends their deferral.
	referenced map[string]bool
	// defined and removed are the changes that system messages have made to the tools.
	defined []tool
	removed map[string]bool
	// expiring are the indexes of the system messages that the next user turn clears.
	expiring []int
	// effort comes from the latest system message that sets it, and overrides the request's.
	effort string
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
		c.prompt.Messages = slices.Insert(c.prompt.Messages, 0, inference.ChatMessage{Role: "system", Content: text})
	}
	return err
}

func (c *conversation) add(field string, t turn) error {
	if t.OutputConfig != nil {
		if c.effort = cmp.Or(t.OutputConfig.Effort, c.effort); jsonio.IsNull(t.Content) {
			return nil
		}
	}
	if err := cmp.Or(jsonio.OneOf(field+".role", t.Role, "user", "assistant", "system"), jsonio.Required(field+".content", t.Content)); err != nil {
		return err
	}
	c.expire(t)
	var instructions []inference.ChatMessage
	message := inference.ChatMessage{Role: t.Role}
	var content prompt.Content
	var thoughts []string
	before := len(c.prompt.Messages)
	err := eachBlock(field+".content", t.Content, func(field string, b block) error {
		switch {
		case b.Type == "thinking":
			thoughts = append(thoughts, cmp.Or(b.Thinking, decodeSignature(b.Signature)))
		case slices.Contains(opaque, b.Type):
		case b.Type == "mid_conv_system":
			text, err := c.text(field+".content", b.Content, 0)
			instructions = append(instructions, inference.ChatMessage{Role: "system", Content: cmp.Or(text, b.Text)})
			return err
		case b.wantsCitations():
			return jsonio.Invalid(field+".citations", "are not supported")
		case b.Type == "tool_use" && t.Role == "assistant":
			c.referenced[b.Name] = true
			message.Calls = append(message.Calls, inference.ToolCall{ID: b.ID, Name: b.Name, Arguments: prompt.Arguments(b.Input)})
		case b.Type == "tool_result":
			return c.addResult(field, b)
		default:
			return c.addPart(&content, field, b)
		}
		return nil
	})
	err, message.Reasoning = cmp.Or(err, content.PutIn(&message)), strings.Join(thoughts, "\n")
	empty := content.Empty() && len(message.Calls) == 0
	if madeOthers := len(c.prompt.Messages) > before || len(instructions) > 0; !empty || !madeOthers {
		c.prompt.Messages = append(c.prompt.Messages, message)
	}
	c.prompt.Messages = append(c.prompt.Messages, instructions...)
	if err == nil && len(c.prompt.Messages) > prompt.MaxMessages {
		return jsonio.Invalid("messages", "must come to at most %d messages and tool results", prompt.MaxMessages)
	}
	return err
}

// expire empties the system messages whose clear_at has been reached.
func (c *conversation) expire(t turn) {
	if t.Role == "user" {
		for _, i := range c.expiring {
			if c.prompt.Messages[i].Role == "system" {
				c.prompt.Messages[i].Content = ""
			}
		}
		c.expiring = nil
	} else if t.Role == "system" && t.ClearAt == "next_user_message" {
		c.expiring = append(c.expiring, len(c.prompt.Messages))
	}
}

func (c *conversation) addResult(field string, b block) error {
	var content prompt.Content
	if b.IsError {
		content.Label("Error: ")
	}
	result := inference.ChatMessage{Role: "tool", CallID: b.ToolUseID}
	err := eachBlock(field+".content", b.Content, func(field string, b block) error { return c.addPart(&content, field, b) })
	err = cmp.Or(err, content.PutIn(&result))
	c.prompt.Messages = append(c.prompt.Messages, result)
	return err
}

func (c *conversation) addPart(content *prompt.Content, field string, b block) error {
	if b.Type != "image" {
		text, err := c.textOf(field, b, maxNesting)
		if unreadable, ok := errors.AsType[*unreadableError](err); ok {
			content.AddUnreadable(unreadable.field, unreadable.reason)
			return nil
		}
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
	content.AddImage(field, cmp.Or(source.Data, source.URL))
	return nil
}

// An unreadableError is for a valid block that no model here supports.
type unreadableError struct{ field, reason string }

func (e *unreadableError) Error() string { return e.Unwrap().Error() }
func (e *unreadableError) Unwrap() error { return jsonio.Invalid(e.field, "%s", e.reason) }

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
	case b.Type == "compaction":
		summary, _ := jsonio.AsString(b.Content)
		return summary, nil
	case b.Type == "browser_state":
		return "Open tabs: " + prompt.Compact(b.Tabs), nil
	case b.Type == "tool_addition" || b.Type == "tool_removal":
		return c.changeTools(b), nil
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
	return "", &unreadableError{field + ".type", fmt.Sprintf("%.40q is not supported here", b.Type)}
}

func (c *conversation) changeTools(b block) string {
	name := b.Tool.Name
	if definition := b.Tool.Definition; definition != nil {
		name, c.defined = definition.Name, append(c.defined, *definition)
	}
	if c.removed[name] = b.Type == "tool_removal"; c.removed[name] {
		return "The tool " + name + " can no longer be called."
	}
	c.referenced[name] = true
	return "The tool " + name + " can now be called."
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
	switch source.Type {
	case "content":
		return c.text(field+".content", source.Content, nesting)
	case "text":
		return source.Data, nil
	}
	return "", &unreadableError{field + ".type", fmt.Sprintf(`must be "text" or "content", not %.40q`, source.Type)}
}

func lines(texts ...string) string {
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), "\n")
}
