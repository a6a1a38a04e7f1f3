package ollama

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strings"

	"exo/core/inference"
	"exo/http/internal/jsonio"
	"exo/http/internal/prompt"
	"exo/http/internal/relay"
)

type chatRequest struct {
	answerRequest
	Messages json.RawMessage `json:"messages"`
	Tools    json.RawMessage `json:"tools"`
}

type chatMessage struct {
	Role       string          `json:"role"`
	Content    string          `json:"content"`
	Thinking   string          `json:"thinking"`
	Images     json.RawMessage `json:"images"`
	ToolCalls  json.RawMessage `json:"tool_calls"`
	Name       string          `json:"name"`
	ToolName   string          `json:"tool_name"`
	ToolCallID string          `json:"tool_call_id"`
}

type chatCall struct {
	ID       string `json:"id"`
	Function struct {
		Name      string          `json:"name"`
		Arguments json.RawMessage `json:"arguments"`
	} `json:"function"`
}

type tool struct {
	Type     string          `json:"type"`
	Function prompt.Function `json:"function"`
}

func (api api) chat(w http.ResponseWriter, r *http.Request, body chatRequest) error {
	p := prompt.New()
	if err := cmp.Or(
		jsonio.Each(body.Messages, "messages", prompt.MaxMessages, func(field string, m chatMessage) error { return m.addTo(&p, field) }),
		jsonio.Each(body.Tools, "tools", prompt.MaxTools, func(field string, t tool) error {
			if cmp.Or(t.Type, "function") != "function" {
				return nil // Skip other vendors' hosted tools.
			}
			return prompt.AddTool(&p, field+".function", t.Function)
		}),
	); err != nil {
		return err
	}
	if len(p.Messages) == 0 {
		p.Task = inference.Load
	} else if err := prompt.CheckMessages(&p, "messages"); err != nil {
		return err
	}
	request, err := body.translate(p, "messages")
	if err != nil {
		return err
	}
	calls := 0
	return api.answer(w, r, &body.answerRequest, request, func(reasoning, text string, made []inference.ToolCall) object {
		message := object{"role": "assistant", "content": text}
		if reasoning != "" {
			message["thinking"] = reasoning
		}
		var list []object
		for _, call := range made {
			list = append(list, object{
				"id": relay.NewID("call_"), "type": "function",
				"function": object{"index": calls, "name": call.Name, "arguments": json.RawMessage(call.Arguments)},
			})
			message["tool_calls"] = list
			calls++
		}
		return object{"message": message}
	})
}

// setContent puts the images first, as Ollama does.
func setContent(message *inference.ChatMessage, text, field string, images json.RawMessage) error {
	var content prompt.Content
	err := jsonio.Each(images, field, prompt.MaxParts, func(field, source string) error {
		content.AddImage(field, source)
		return nil
	})
	content.AddText(text)
	return cmp.Or(err, content.PutIn(message))
}

func (m chatMessage) addTo(p *inference.Prompt, field string) error {
	message := inference.ChatMessage{
		Role: strings.ToLower(m.Role), Reasoning: m.Thinking, Name: cmp.Or(m.ToolName, m.Name), CallID: m.ToolCallID,
	}
	if message.Role == "developer" {
		message.Role = "system"
	}
	err := cmp.Or(
		jsonio.OneOf(field+".role", message.Role, "system", "user", "assistant", "tool"),
		setContent(&message, m.Content, field+".images", m.Images),
		jsonio.Each(m.ToolCalls, field+".tool_calls", prompt.MaxParts, func(_ string, c chatCall) error {
			message.Calls = append(message.Calls, inference.ToolCall{ID: c.ID, Name: c.Function.Name, Arguments: prompt.Arguments(c.Function.Arguments)})
			return nil
		}),
	)
	p.Messages = append(p.Messages, message)
	return err
}
