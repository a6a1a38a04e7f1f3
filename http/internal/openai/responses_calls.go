package openai

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"

	"exo/core/inference"
)

// customOpening is how a runner's arguments for a custom tool begin.
const customOpening = `{"input": "`

// An openCall is the item of a tool call whose arguments are being streamed.
type openCall struct {
	item object
	// field is the item's field that grows, and event the start of its events' names. A tool search has none.
	field, event string
	arguments    strings.Builder
	// sent is all that the deltas have had, which stands for so many bytes of the arguments.
	sent     strings.Builder
	sentUpTo int
}

func (r *response) beginCall(call inference.ToolCall) {
	r.closeItem("completed")
	from, id := r.Origins[call.Name], r.itemID("fc_")
	item := object{"id": id, "call_id": fmt.Sprintf("call_%.13x", sha256.Sum256([]byte(id))), "name": cmp.Or(from.Name, call.Name), "status": "in_progress"}
	if from.Namespace != "" {
		item["namespace"] = from.Namespace
	}
	kind, field := "function_call", "arguments"
	if from.Kind == customTool {
		kind, field = "custom_tool_call", "input"
	}
	if from.Kind == searchTool {
		item["type"], item["execution"] = "tool_search_call", "client"
		r.openCall = &openCall{item: item}
	} else {
		item["type"], item[field] = kind, ""
		r.openCall = &openCall{item: item, field: field, event: "response." + kind + "_" + field}
		r.emit("response.output_item.added", object{"output_index": len(r.output), "item": item})
	}
	r.continueCall(call)
}

func (r *response) continueCall(piece inference.ToolCall) {
	c := r.openCall
	if c == nil {
		return
	}
	r.pendingLogprobs = nil
	c.arguments.WriteString(piece.Arguments)
	if piece.Open {
		r.sendDelta(c.unsent())
		return
	}
	text := c.arguments.String()
	whole := json.Valid([]byte(text))
	if c.field == "input" {
		text = customInput(text) // If it is broken, that is no text that a tool could mistake for a whole one.
	}
	if c.event != "" {
		if rest, continues := strings.CutPrefix(text, c.sent.String()); continues {
			r.sendDelta(rest)
		}
		r.emit(c.event+".done", object{"output_index": len(r.output), "item_id": c.item["id"], "name": c.item["name"], c.field: text})
		c.item[c.field] = text
	} else {
		if c.item["arguments"] = (object{}); whole {
			c.item["arguments"] = json.RawMessage(text)
		}
		r.emit("response.output_item.added", object{"output_index": len(r.output), "item": c.item})
	}
	if c.item["status"] = "completed"; !whole {
		c.item["status"] = "incomplete"
	}
	r.openCall = nil
	r.finishItem(c.item)
}

// unsent returns what is new in the field, and counts it as sent.
func (c *openCall) unsent() (text string) {
	arguments := c.arguments.String()
	switch {
	case c.field == "arguments":
		text = arguments[c.sentUpTo:]
	case c.field == "" || !strings.HasPrefix(arguments, customOpening):
		return ""
	// A piece never ends within an escape. If the string has ended, the rest waits for the whole call.
	case json.Unmarshal([]byte(`"`+arguments[max(c.sentUpTo, len(customOpening)):]+`"`), &text) != nil:
		return ""
	}
	c.sentUpTo = len(arguments)
	return text
}

func (r *response) sendDelta(text string) {
	if c := r.openCall; text != "" {
		c.sent.WriteString(text)
		r.emit(c.event+".delta", object{"output_index": len(r.output), "item_id": c.item["id"], "delta": text})
	}
}
