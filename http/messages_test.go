package http

import (
	"strings"
	"testing"

	"exo/core/cluster"
	"exo/core/inference"
)

const messagesPath = "/v1/messages"

func message(fields string) string { return chat(`, "max_tokens": 3` + fields) }

func TestMessageEvents(t *testing.T) {
	body := calling().call(t, "POST", messagesPath, message(`, "stream": true, "thinking": {"type": "enabled", "budget_tokens": 2}`), 200)
	block := func(deltas int) string {
		return "content_block_start " + strings.Repeat("content_block_delta ", deltas) + "content_block_stop "
	}
	wantEqual(t, typesOf(t, body), "message_start "+block(3)+block(2)+block(1)+block(1)+"message_delta message_stop")
	all := data(body)
	wantJSON(t, all[0], "message.usage.input_tokens", "9", "message.content", "[]")
	wantJSON(t, all[4], "delta.type", `"signature_delta"`)
	wantJSON(t, all[13], "index", "3", "content_block.input", "{}")
	wantJSON(t, all[14], "delta", `{"type": "input_json_delta", "partial_json": "{\"port\":\"Mull\"}"}`)
	wantJSON(t, all[16], "delta", `{"stop_reason": "tool_use", "stop_sequence": null}`,
		"usage", `{"input_tokens": 5, "cache_read_input_tokens": 4, "cache_creation_input_tokens": 0, "output_tokens": 5}`)
}

func TestThinkingIsShownOnlyIfAskedFor(t *testing.T) {
	node := calling()
	wantJSON(t, node.call(t, "POST", messagesPath, message(""), 200),
		"content.0", `{"type": "text", "text": "Wait."}`, "content.1.input", `{"port": "Oban"}`)
	wantEqual(t, *node.prompt().Thinking, false)

	wantJSON(t, node.call(t, "POST", messagesPath, message(`, "thinking": {"type": "enabled", "budget_tokens": 2}`), 200), "content.0.thinking", `"Ask twice."`)
	wantEqual(t, node.prompt().ThinkingBudget, 2)

	omitted := node.call(t, "POST", messagesPath, message(`, "thinking": {"type": "adaptive", "display": "omitted"}`), 200)
	wantJSON(t, omitted, "content.0.thinking", `""`)
	node.call(t, "POST", messagesPath, message(`, "messages": [{"role": "assistant", "content": [
		{"type": "thinking", "thinking": "", "signature": "`+at(t, omitted, "content.0.signature").(string)+`"}]}]`), 200)
	wantEqual(t, node.prompt().Messages[0].Reasoning, "Ask twice.")
}

func TestStopReasonsAreTrue(t *testing.T) {
	for want, finish := range map[string]inference.Finish{
		`["end_turn", null]`:                      {Reason: inference.Stopped},
		`["stop_sequence", "END"]`:                {Reason: inference.Stopped, StopString: "END"},
		`["max_tokens", null]`:                    {Reason: inference.Length, CompletionTokens: 3},
		`["model_context_window_exceeded", null]`: {Reason: inference.Length, CompletionTokens: 2},
	} {
		reply := (&fakeNode{outputs: []inference.Output{{Finish: &finish}}}).call(t, "POST", messagesPath, message(""), 200)
		wantEqual[any](t, []any{at(t, reply, "stop_reason"), at(t, reply, "stop_sequence")}, at(t, want, ""))
	}
}

func TestAFailedMessageEndsInAnError(t *testing.T) {
	node := answering()
	node.outputs, node.err = node.outputs[:2], &cluster.StatusError{Code: cluster.Unavailable, Reason: "it fits nowhere"}
	all := data(node.call(t, "POST", messagesPath, message(`, "stream": true`), 200))
	wantJSON(t, all[len(all)-1], "", `{"type": "error", "error": {"type": "api_error", "message": "it fits nowhere"}}`)
}

// The request has the shape of those that Claude Code 2.1 sends.
func TestClaudeCode(t *testing.T) {
	node := calling()
	node.call(t, "POST", messagesPath+"?beta=true", `{"model": "m", "max_tokens": 32000, "stream": true, "metadata": {"user_id": "u"},
		"thinking": {"type": "adaptive", "display": "omitted"}, "output_config": {"effort": "max"},
		"context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
		"system": [
			{"type": "text", "text": "x-anthropic-billing-header: cc_version=2.1.0.abc; cc_entrypoint=cli;"},
			{"type": "text", "text": "Help.", "cache_control": {"type": "ephemeral"}}],
		"tools": [
			{"name": "tide", "description": "High water.", "input_schema": `+tideSchema+`},
			{"name": "Found", "input_schema": {}, "defer_loading": true},
			{"name": "Unfound", "input_schema": {}, "defer_loading": true},
			{"type": "web_search_20250305", "name": "web_search"}],
		"messages": [
			{"role": "user", "content": [{"type": "document", "title": "Log", "source": {"type": "text", "data": "Calm."}}, {"type": "text", "text": "When?"}]},
			{"role": "system", "content": [{"type": "text", "text": "Late."}]},
			{"role": "assistant", "content": [
				{"type": "thinking", "thinking": "Hm.", "signature": "s"}, {"type": "redacted_thinking", "data": "x"},
				{"type": "tool_use", "id": "a", "name": "tide", "input": {"port": "Oban"}}, {"type": "tool_use", "id": "b", "name": "search", "input": {}}]},
			{"role": "user", "content": [
				{"type": "tool_result", "tool_use_id": "a", "is_error": true, "content": "No port."},
				{"type": "tool_result", "tool_use_id": "b", "content": [{"type": "tool_reference", "tool_name": "Found"}]},
				{"type": "text", "text": "Go on."}]}]}`, 200)
	wantEqual(t, node.prompt(), inference.Prompt{
		StreamCalls: true, MaxTokens: 32000, Thinking: new(true), ReasoningEffort: "xhigh", Tools: []inference.Tool{tide, {Name: "Found", Parameters: "{}"}},
		Messages: []inference.ChatMessage{
			{Role: "system", Content: "Help."},
			{Role: "user", Content: "Log\nCalm.\nWhen?"},
			{Role: "system", Content: "Late."},
			{Role: "assistant", Reasoning: "Hm.", Calls: []inference.ToolCall{{ID: "a", Name: "tide", Arguments: `{"port":"Oban"}`}, {ID: "b", Name: "search", Arguments: "{}"}}},
			{Role: "tool", CallID: "a", Content: "Error: No port."},
			{Role: "tool", CallID: "b", Content: "The tool Found can now be called."},
			{Role: "user", Content: "Go on."},
		},
	})
}

func TestAThreadIsAlwaysLostSoThatClientsSendItAgain(t *testing.T) {
	answering().call(t, "POST", messagesPath, message(`, "thread": {"type": "create"}`), 200)
	wantJSON(t, answering().call(t, "POST", messagesPath, message(`, "thread": {"type": "continue", "previous_message_id": "m"}`), 404),
		"error.details.error_code", `"thread_not_found"`)
}

func TestCountingTokens(t *testing.T) {
	node := answering()
	wantJSON(t, node.call(t, "POST", messagesPath+"/count_tokens", chat(""), 200), "", `{"input_tokens": 9}`)
	wantEqual(t, node.prompt().Task, inference.Count)
}

func TestMessagesRefuseWhatTheyCannotHonour(t *testing.T) {
	blocks := func(list string) string {
		return message(`, "messages": [{"role": "user", "content": [` + list + `]}]`)
	}
	for body, field := range map[string]string{
		chat(""): "max_tokens", message(`, "messages": []`): "messages", message(`, "top_k": -2`): "top_k",
		message(`, "stop_sequences": [""]`): "stop_sequences[0]", message(`, "mcp_servers": [{"url": "u"}]`): "mcp_servers",
		message(`, "tool_choice": {"type": "any"}`): "tool_choice", message(`, "thinking": {"type": "deep"}`): "thinking.type",
		message(`, "tools": [{"name": "a", "input_schema": 5}]`):          "tools[0].input_schema",
		message(`, "output_config": {"format": {"type": "json_schema"}}`): "output_config.format.schema",
		blocks(`{"type": "image"}`):                                       "messages[0].content[0].source",
		blocks(`{"type": "document", "source": {"type": "base64"}}`):      "messages[0].content[0].source.type",
		blocks(`{"type": "tool_result", "content": [{"type": "image"}]}`): "messages[0].content[0].content[0].source",
	} {
		reply := answering().call(t, "POST", messagesPath, body, 400)
		if at(t, reply, "error.type") != "invalid_request_error" || !strings.HasPrefix(at(t, reply, "error.message").(string), field+": ") {
			t.Errorf("%s: got %s, want field %s", body, reply, field)
		}
	}
}
