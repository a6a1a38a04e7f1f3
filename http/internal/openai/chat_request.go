package openai

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"exo/core/inference"
	"exo/http/internal/jsonio"
	"exo/http/internal/prompt"
	"exo/http/internal/relay"
)

// chatRequest lists every field that could change the answer, so that none is silently ignored.
type chatRequest struct {
	choiceRequest
	toolRequest
	Messages            jsonio.Raw `json:"messages"`
	MaxCompletionTokens *int       `json:"max_completion_tokens"`
	Logprobs            bool       `json:"logprobs"`
	TopLogprobs         *int       `json:"top_logprobs"`
	ReasoningEffort     string     `json:"reasoning_effort"`
	EnableThinking      *bool      `json:"enable_thinking"`
	// ChatTemplateKwargs is how clients of vLLM and llama.cpp turn thinking on or off.
	ChatTemplateKwargs map[string]json.RawMessage `json:"chat_template_kwargs"`
	Verbosity          string                     `json:"verbosity"`
	// These are how vLLM's clients ask for a final message to be continued. exo continues any of the assistant's.
	ContinueFinal       bool  `json:"continue_final_message"`
	AddGenerationPrompt *bool `json:"add_generation_prompt"`

	Functions        json.RawMessage `json:"functions"`
	Audio            json.RawMessage `json:"audio"`
	Modalities       json.RawMessage `json:"modalities"`
	Moderation       json.RawMessage `json:"moderation"`
	WebSearchOptions *struct{}       `json:"web_search_options"`
}

type chatMessage struct {
	Role             string          `json:"role"`
	Content          jsonio.Raw      `json:"content"`
	Name             string          `json:"name"`
	ReasoningContent string          `json:"reasoning_content"`
	Reasoning        string          `json:"reasoning"`
	Refusal          string          `json:"refusal"`
	ToolCalls        json.RawMessage `json:"tool_calls"`
	ToolCallID       string          `json:"tool_call_id"`
	FunctionCall     *calledFunction `json:"function_call"`
}

type calledFunction struct {
	Name      string          `json:"name"`
	Arguments json.RawMessage `json:"arguments"`
}

type chatCall struct {
	ID       string         `json:"id"`
	Function calledFunction `json:"function"`
	Custom   *struct {
		Name  string `json:"name"`
		Input string `json:"input"`
	} `json:"custom"`
}

func (r *chatRequest) translate() (chat, error) {
	p := prompt.New()
	tools := newToolSet(&p)
	if r.MaxCompletionTokens != nil && *r.MaxCompletionTokens == -1 {
		r.MaxCompletionTokens = nil // Unset, so max_tokens stays in force.
	}
	if err := cmp.Or(
		r.checkSupported(),
		jsonio.Required("messages", r.Messages),
		readChat(&p, "messages", r.Messages),
		prompt.CheckMessages(&p, "messages"),
		r.checkContinuation(p.Messages),
		r.apply(&p),
		prompt.SetCount(&p.MaxTokens, "max_completion_tokens", r.MaxCompletionTokens),
		prompt.SetLogprobs(&p, r.Logprobs, "top_logprobs", r.TopLogprobs),
		r.applyThinking(&p),
		tools.add("tools", "", r.Tools),
		tools.choose(r.toolRequest),
		setVerbosity(&p, "verbosity", r.Verbosity),
		r.applyFormat(&p),
	); err != nil {
		return chat{}, err
	}
	p.StreamCalls = r.Stream && len(p.Tools) > 0
	request := relay.NewRequest(r.Model, r.choices(p)...)
	request.Fields, request.ChoicesEach = r.named(chatFields), r.choicesEach()
	return chat{r, request, tools}, nil
}

func (r *chatRequest) checkSupported() error {
	if jsonio.Unsupported("functions", r.Functions) != nil {
		return jsonio.Invalid("functions", "is not supported; send them as tools")
	}
	if r.WebSearchOptions != nil {
		return jsonio.Invalid("web_search_options", "is not supported")
	}
	return cmp.Or(
		jsonio.Unsupported("audio", r.Audio),
		jsonio.Unsupported("moderation", r.Moderation),
		jsonio.Each(r.Modalities, "modalities", prompt.MaxParts, func(field, kind string) error { return jsonio.OneOf(field, kind, "text") }),
	)
}

func (r *chatRequest) checkContinuation(messages []inference.ChatMessage) error {
	switch {
	case len(messages) > 0 && messages[len(messages)-1].Role == "assistant":
	case r.ContinueFinal:
		return jsonio.Invalid("continue_final_message", "needs the last message to be the assistant's")
	case !*cmp.Or(r.AddGenerationPrompt, new(true)):
		return jsonio.Invalid("add_generation_prompt", "must be true, unless the last message is the assistant's")
	}
	return nil
}

func (r *chatRequest) applyThinking(p *inference.Prompt) error {
	known := map[string]any{"enable_thinking": &r.EnableThinking, "thinking": &r.EnableThinking, "reasoning_effort": &r.ReasoningEffort}
	for _, name := range slices.Sorted(maps.Keys(r.ChatTemplateKwargs)) {
		if known[name] == nil {
			return jsonio.Invalid("chat_template_kwargs", "%.40q is not supported", name)
		}
		if err := jsonio.Decode(r.ChatTemplateKwargs[name], "chat_template_kwargs."+name, known[name]); err != nil {
			return err
		}
	}
	return prompt.SetThinking(p, r.EnableThinking, "reasoning_effort", r.ReasoningEffort)
}

func readChat(p *inference.Prompt, field string, data []byte) error {
	return jsonio.Each(data, field, prompt.MaxMessages, func(field string, m chatMessage) error {
		role, err := readRole(field+".role", m.Role, "tool", "function")
		if err != nil {
			return err
		}
		message := inference.ChatMessage{Role: role, Name: m.Name, CallID: m.ToolCallID}
		if err = readContent(&message, field+".content", m.Content); err != nil {
			return err
		}
		if role == "assistant" {
			message.Content, message.Reasoning = cmp.Or(message.Content, m.Refusal), cmp.Or(m.ReasoningContent, m.Reasoning, message.Reasoning)
			message.Calls, err = m.calls(field)
		} else if role != "tool" {
			err = jsonio.Required(field+".content", m.Content)
		}
		p.Messages = append(p.Messages, message)
		return err
	})
}

func (m chatMessage) calls(field string) (calls []inference.ToolCall, err error) {
	add := func(field string, c chatCall) error {
		call := inference.ToolCall{ID: c.ID, Name: c.Function.Name, Arguments: prompt.Arguments(c.Function.Arguments)}
		if c.Custom != nil {
			call.Name, call.Arguments = c.Custom.Name, customArguments(c.Custom.Input)
		}
		if calls = append(calls, call); call.Name == "" {
			return jsonio.Invalid(field, "must name a function")
		}
		return nil
	}
	err = jsonio.Each(m.ToolCalls, field+".tool_calls", prompt.MaxParts, add)
	if err == nil && m.FunctionCall != nil {
		err = add(field+".function_call", chatCall{Function: *m.FunctionCall})
	}
	return calls, err
}
