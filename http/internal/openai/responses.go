package openai

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"exo/core/codec"
	"exo/core/inference"
	"exo/http/internal/jsonio"
	"exo/http/internal/prompt"
	"exo/http/internal/relay"
	"exo/http/internal/sse"
)

var responseFields = map[string]string{"messages": "input", "schema": "text.format"}

// responseRequest lists every field that could change the answer, so that none is silently ignored.
type responseRequest struct {
	Model              string          `json:"model"`
	Input              json.RawMessage `json:"input"`
	Instructions       string          `json:"instructions"`
	PreviousResponseID string          `json:"previous_response_id"`
	Store              *bool           `json:"store"`
	Stream             bool            `json:"stream"`
	Background         bool            `json:"background"`
	Metadata           json.RawMessage `json:"metadata"`

	MaxOutputTokens *int            `json:"max_output_tokens"`
	Stop            json.RawMessage `json:"stop"`
	Include         json.RawMessage `json:"include"`
	TopLogprobs     *int            `json:"top_logprobs"`
	EnableThinking  *bool           `json:"enable_thinking"`
	Reasoning       struct {
		Effort string `json:"effort"`
	} `json:"reasoning"`
	Text struct {
		Verbosity string          `json:"verbosity"`
		Format    json.RawMessage `json:"format"`
	} `json:"text"`
	// ChatTemplateMessages are Chat Completions messages. They replace a string Input.
	ChatTemplateMessages json.RawMessage `json:"chat_template_messages"`
	prompt.Sampling
	toolRequest

	Conversation json.RawMessage `json:"conversation"`
	Prompt       json.RawMessage `json:"prompt"`
	Moderation   json.RawMessage `json:"moderation"`
}

// translate returns what to run, and a response that has yet to be generated.
func (r *responseRequest) translate(stored references) (relay.Request, *response, error) {
	p := prompt.New()
	tools := newToolSet(&p)
	if err := cmp.Or(
		jsonio.Unsupported("conversation", r.Conversation),
		jsonio.Unsupported("prompt", r.Prompt),
		jsonio.Unsupported("moderation", r.Moderation),
		tools.add("tools", "", r.Tools),
	); err != nil {
		return relay.Request{}, nil, err
	}
	t := &transcript{prompt: &p, tools: tools, stored: stored}
	if err := cmp.Or(t.resume(r.PreviousResponseID), r.readInput(t), prompt.CheckMessages(&p, "input")); err != nil {
		return relay.Request{}, nil, err
	}
	if r.Instructions != "" { // Instructions stay out of the transcript, so the next response does not inherit them.
		p.Messages = slices.Insert(p.Messages, 0, inference.ChatMessage{Role: "system", Content: r.Instructions})
	}
	if err := cmp.Or(
		r.Apply(&p),
		prompt.SetCount(&p.MaxTokens, "max_output_tokens", r.MaxOutputTokens),
		prompt.SetStop(&p, "stop", r.Stop),
		prompt.SetThinking(&p, r.EnableThinking, "reasoning.effort", cmp.Or(t.effort, r.Reasoning.Effort)),
		r.applyLogprobs(&p),
		tools.choose(r.toolRequest),
		setVerbosity(&p, "text.verbosity", r.Text.Verbosity),
		r.applyFormat(&p),
	); err != nil {
		return relay.Request{}, nil, err
	}
	p.StreamCalls = (r.Stream || r.Background) && len(p.Tools) > 0
	request := relay.NewRequest(r.Model, p)
	request.Fields = responseFields
	kept := record{Model: r.Model, CreatedAt: time.Now().Unix(), Settings: r.settings(), Input: t.items, Origins: tools.origins}
	return request, &response{id: request.ID, record: kept}, nil
}

func (r *responseRequest) readInput(t *transcript) error {
	text, isText := jsonio.AsString(r.Input)
	switch {
	case !jsonio.IsNull(r.ChatTemplateMessages) && (isText || jsonio.IsNull(r.Input)):
		return t.read("chat_template_messages", jsonio.Marshal(item{Type: chatItem, Content: r.ChatTemplateMessages}))
	case isText:
		return t.read("input", jsonio.Marshal(object{"role": "user", "content": text}))
	}
	return jsonio.Each(r.Input, "input", prompt.MaxMessages, t.read)
}

func (r *responseRequest) applyLogprobs(p *inference.Prompt) error {
	wanted := *cmp.Or(r.TopLogprobs, new(0)) > 0
	err := jsonio.Each(r.Include, "include", prompt.MaxParts, func(_, name string) error {
		wanted = wanted || name == "message.output_text.logprobs"
		return nil
	})
	return cmp.Or(err, prompt.SetLogprobs(p, wanted, "top_logprobs", r.TopLogprobs))
}

func (r *responseRequest) applyFormat(p *inference.Prompt) error {
	const field = "text.format"
	var format struct {
		Type string `json:"type"`
		jsonSchema
	}
	if err := jsonio.Decode(orElse(r.Text.Format, "{}"), field, &format); err != nil {
		return err
	}
	return setFormat(p, field, format.Type, field, format.jsonSchema)
}

func (r *responseRequest) settings() map[string]json.RawMessage {
	settings := map[string]json.RawMessage{}
	for name, value := range (object{
		"instructions": jsonio.OrNull(r.Instructions), "previous_response_id": jsonio.OrNull(r.PreviousResponseID),
		"store": r.stores(), "metadata": orElse(r.Metadata, "{}"), "background": r.Background, "truncation": "disabled",
		"max_output_tokens": r.MaxOutputTokens, "temperature": r.Temperature, "top_p": r.TopP, "top_logprobs": r.TopLogprobs,
		"tools": orElse(r.Tools, "[]"), "tool_choice": orElse(r.ToolChoice, `"auto"`), "parallel_tool_calls": cmp.Or(r.ParallelToolCalls, new(true)),
		"reasoning": object{"effort": jsonio.OrNull(r.Reasoning.Effort), "summary": nil},
		"text":      object{"format": orElse(r.Text.Format, `{"type":"text"}`), "verbosity": cmp.Or(r.Text.Verbosity, "medium")},
	}) {
		settings[name] = jsonio.Marshal(value)
	}
	return settings
}

func (r *responseRequest) stores() bool { return *cmp.Or(r.Store, new(true)) }

func orElse(value json.RawMessage, fallback string) json.RawMessage {
	if jsonio.IsNull(value) {
		return json.RawMessage(fallback)
	}
	return value
}

func (api api) respond(w http.ResponseWriter, r *http.Request, body responseRequest) error {
	request, reply, err := body.translate(references{api, r.Context(), map[string]storedItem{}})
	switch {
	case err != nil:
		return err
	case body.Background:
		return api.respondInBackground(w, r, body, request, reply)
	case body.Stream:
		reply.Stream = sse.New(w)
		err = api.relay.Stream(r.Context(), request, reply)
	default:
		err = api.relay.Run(r.Context(), request, reply)
	}
	if err != nil && (reply.Stream == nil || !reply.Begun()) {
		return err
	} else if err != nil {
		reply.fail(err)
		return nil
	}
	// Store it first, since the client may continue from it as soon as it is complete.
	reply.endedAt = time.Now()
	if reply.Body = jsonio.Marshal(reply.snapshot()); body.stores() {
		api.relay.Node.StoreResponse(responseID(r.Context(), reply.id), codec.Marshal(reply.record))
	}
	if body.Stream {
		reply.emit("response."+reply.status(), object{"response": reply.Body})
	} else {
		jsonio.Write(w, http.StatusOK, reply.Body)
	}
	return nil
}

func (api api) countInput(r *http.Request, body responseRequest) (any, error) {
	request, _, err := body.translate(references{api, r.Context(), map[string]storedItem{}})
	if err != nil {
		return nil, err
	}
	tokens, err := api.relay.Count(r.Context(), request)
	return object{"object": "response.input_tokens", "input_tokens": tokens}, err
}
