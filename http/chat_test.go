package http

import (
	"math"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"exo/core/cluster"
	"exo/core/inference"
)

const chatPath = "/v1/chat/completions"

func chat(fields string) string {
	return `{"model": "org/model", "messages": [{"role": "user", "content": "Hi"}]` + fields + `}`
}

func answering() *fakeNode {
	return &fakeNode{outputs: []inference.Output{
		{Prefill: &inference.Prefill{Total: 9}},
		{Tokens: []int32{1}, Text: "Hel", Logprobs: []inference.Logprob{{Bytes: []byte("Hel"), Logprob: -0.5, Top: []inference.Logprob{{Bytes: []byte{0xe2}, Logprob: math.Inf(-1)}}}}},
		{Tokens: []int32{2}},
		{Tokens: []int32{3}, Text: "lo\n", Finish: &inference.Finish{Reason: inference.Length, PromptTokens: 9, CompletionTokens: 3}},
	}}
}

func events(body string) []string { return strings.Split(strings.TrimSuffix(body, "\n\n"), "\n\n") }

func TestWholeAnswer(t *testing.T) {
	wantJSON(t, answering().call(t, "POST", chatPath, chat(`, "logprobs": true`), 200),
		"object", `"chat.completion"`, "model", `"org/model"`,
		"choices.0.message", `{"role": "assistant", "content": "Hello\n"}`, "choices.0.finish_reason", `"length"`,
		"choices.0.logprobs.content", `[{"token": "Hel", "logprob": -0.5, "bytes": [72, 101, 108],
			"top_logprobs": [{"token": "\ufffd", "logprob": -9999, "bytes": [226]}]}]`,
		"usage.total_tokens", "12", "usage.prompt_tokens_details.cached_tokens", "0", "usage.completion_tokens_details.reasoning_tokens", "0")
}

func TestStreamedAnswer(t *testing.T) {
	got := events(answering().call(t, "POST", chatPath, chat(`, "stream": true`), 200))
	if len(got) != 7 || got[0] != ": keep-alive" || !strings.HasPrefix(got[1], ": prefill_progress {") ||
		!strings.HasPrefix(got[5], ": generation_stats {") || got[6] != "data: [DONE]" {
		t.Fatalf("got %q", got)
	}
	data := func(i int) string { return strings.TrimPrefix(got[i], "data: ") }
	wantJSON(t, data(2), "object", `"chat.completion.chunk"`,
		"choices", `[{"index": 0, "delta": {"role": "assistant", "content": "Hel"}, "logprobs": null, "finish_reason": null}]`)
	wantJSON(t, data(3), "choices.0.delta", `{"content": "lo\n"}`)
	wantJSON(t, data(4), "choices.0.finish_reason", `"length"`, "usage.completion_tokens", "3")
}

func TestStatsSayWhatWasCachedAndDrafted(t *testing.T) {
	for cached, hit := range map[string]string{"0": `"none"`, "5": `"partial"`, "8": `"exact"`} {
		finish := &inference.Finish{Reason: inference.Length, PromptTokens: 9, DraftedTokens: 6, AcceptedTokens: 4}
		finish.CachedTokens, _ = strconv.Atoi(cached)
		node := &fakeNode{outputs: []inference.Output{{Tokens: []int32{1}, Finish: finish}}}
		wantJSON(t, node.call(t, "POST", chatPath, chat(""), 200), "usage.prompt_tokens_details.cached_tokens", cached)

		got := events(node.call(t, "POST", chatPath, chat(`, "stream": true`), 200))
		wantJSON(t, strings.TrimPrefix(got[len(got)-2], ": generation_stats "), "prefix_cache_hit", hit, "drafted_tokens", "6", "accepted_tokens", "4")
	}
}

func TestUsageInAChunkOfItsOwn(t *testing.T) {
	got := events(answering().call(t, "POST", chatPath, chat(`, "stream": true, "stream_options": {"include_usage": true}`), 200))
	if strings.Contains(got[4], "usage") {
		t.Errorf("the last choice has usage: %s", got[4])
	}
	wantJSON(t, strings.TrimPrefix(got[5], "data: "), "choices", "[]", "usage.prompt_tokens", "9")
}

func TestErrorsBeforeTheFirstOutputHaveTheirOwnStatus(t *testing.T) {
	for _, body := range []string{chat(""), chat(`, "stream": true`)} {
		unknown := &fakeNode{err: &cluster.StatusError{Code: cluster.NotFound, Reason: "no instance"}}
		wantJSON(t, unknown.call(t, "POST", chatPath, body, 404),
			"error.type", `"invalid_request_error"`, "error.param", `"model"`, "error.code", `"model_not_found"`)

		tooLong := &fakeNode{outputs: []inference.Output{{Finish: &inference.Finish{Reason: inference.Rejected, Error: "messages too long", Field: "messages"}}}}
		wantJSON(t, tooLong.call(t, "POST", chatPath, body, 400), "error.param", `"messages"`, "error.message", `"messages: too long"`)

		busy := (&fakeNode{err: &cluster.StatusError{Code: cluster.Busy}}).serve(localRequest("POST", chatPath, body))
		if busy.Code != 429 || busy.Header().Get("Retry-After") == "" {
			t.Errorf("a busy node answers %d %v", busy.Code, busy.Header())
		}
	}
}

func TestAnAnswerCutShortEndsWithItsReason(t *testing.T) {
	node := answering()
	node.outputs, node.err = node.outputs[:2], &cluster.StatusError{Code: cluster.Unavailable, Reason: "it fits nowhere"}
	wantJSON(t, node.call(t, "POST", chatPath, chat(""), 503), "error.message", `"it fits nowhere"`)

	got := events(node.call(t, "POST", chatPath, chat(`, "stream": true`), 200))
	if len(got) != 5 || got[4] != "data: [DONE]" {
		t.Fatalf("got %q", got)
	}
	wantJSON(t, strings.TrimPrefix(got[3], "data: "), "error.type", `"server_error"`, "error.message", `"it fits nowhere"`)
}

func TestRequestIsTranslated(t *testing.T) {
	node := answering()
	node.call(t, "POST", chatPath, "\ufeff"+`{"model": "org/model", "unheard_of": 1, "n": 1, "tools": [], "logit_bias": null,
		"messages": [
			{"role": "developer", "content": {"type": "text", "text": "Be brief."}},
			{"role": "user", "name": "ann", "content": [{"type": "text", "text": "One"}, {"type": "text", "text": "two"}]}],
		"max_tokens": 5, "max_completion_tokens": 7, "stop": "END", "seed": 0, "temperature": 0, "top_k": 100000,
		"repetition_context_size": 8, "reasoning_effort": "none"}`+"\r\n", 200)

	got := node.requests[0].Prompt
	want := inference.Prompt{
		Messages:  []inference.ChatMessage{{Role: "system", Content: "Be brief."}, {Role: "user", Content: "One\ntwo", Name: "ann"}},
		MaxTokens: 7, Stop: []string{"END"}, Date: got.Date, Thinking: new(false), ReasoningEffort: "none",
		Sampling: inference.Sampling{Temperature: new(0.0), TopK: new(100000), RepetitionWindow: new(8)},
		Caller:   got.Caller, Group: got.Group,
	}
	if !reflect.DeepEqual(got, want) || len(got.Date) != len("2006-01-02") {
		t.Fatalf("got %+v", got)
	}
}

func TestRequestsWithoutASeedGetDifferentOnes(t *testing.T) {
	node := answering()
	node.call(t, "POST", chatPath, chat(""), 200)
	node.call(t, "POST", chatPath, chat(""), 200)
	if first, second := node.requests[0], node.requests[1]; first.Prompt.Seed == second.Prompt.Seed || first.Request == second.Request {
		t.Fatalf("got %+v twice", first)
	}
}

func TestInvalidInputNamesTheFieldAndGoesNoFurther(t *testing.T) {
	messages := func(list string) string { return `{"model": "m", "messages": ` + list + `}` }
	node := answering()
	for body, field := range map[string]string{
		`{"messages": [{"role": "user", "content": "Hi"}]}`: "model",
		`{"model": 5}`:   "model",
		`{"model": "m"}`: "messages",
		messages(`[]`):   "messages",
		messages(`"Hi"`): "messages",
		messages(`[5]`):  "messages[0]",
		messages(`[` + strings.Repeat(`{"role":"user","content":""},`, 1<<14) + `{}]`): "messages",
		messages(`[{"role": "wizard", "content": "Hi"}]`):                              "messages[0].role",
		messages(`[{"role": 5, "content": "Hi"}]`):                                     "messages[0].role",
		messages(`[{"role": "user"}]`):                                                 "messages[0].content",
		messages(`[{"role": "user", "content": 5}]`):                                   "messages[0].content",
		messages(`[{"role": "user", "content": [{"type": "input_audio"}]}]`):           "messages[0].content[0].type",
		messages(`[{"role": "assistant", "tool_calls": [{"id": "a"}]}]`):               "messages[0].tool_calls[0]",

		chat(`, "max_tokens": 0`): "max_tokens", chat(`, "max_tokens": 1.5`): "max_tokens",
		chat(`, "max_completion_tokens": -2`): "max_completion_tokens",
		chat(`, "seed": -2`):                  "seed", chat(`, "seed": 1e30`): "seed",
		chat(`, "temperature": -0.1`): "temperature", chat(`, "temperature": "hot"`): "temperature",
		chat(`, "top_p": 1.5`): "top_p", chat(`, "top_k": -2`): "top_k", chat(`, "min_p": 2`): "min_p",
		chat(`, "repetition_penalty": 0`): "repetition_penalty", chat(`, "presence_penalty": 3`): "presence_penalty",
		chat(`, "stop": ""`): "stop", chat(`, "stop": ["a", 5]`): "stop[1]", chat(`, "stream": "yes"`): "stream",
		chat(`, "top_logprobs": 2`): "top_logprobs", chat(`, "logprobs": true, "top_logprobs": 21`): "top_logprobs",
		chat(`, "reasoning_effort": "huge"`): "reasoning_effort", chat(`, "n": 129`): "n", chat(`, "n": -1`): "n",
		chat(`, "logit_bias": {"five": 1}`): "logit_bias", chat(`, "logit_bias": {"5": 101}`): "logit_bias",
		chat(`, "response_format": {"type": "xml"}`):         "response_format.type",
		chat(`, "response_format": {"type": "json_schema"}`): "response_format.json_schema.schema",
		chat(`, "response_format": {"type": "json_schema", "json_schema": {"schema": {"title": "` + strings.Repeat("x", 256<<10) + `"}}}`): "response_format.json_schema.schema",

		chat(`, "tools": [{"name": "` + strings.Repeat("é", 257) + `"}]`): "tools[0].name",

		chat(`, "tools": [{"type": "function", "function": {"name": "a b"}}]`): "tools[0].function.name",
		chat(`, "tools": [{"name": "a", "parameters": "none"}]`):               "tools[0].parameters",
		chat(`, "tools": [{"name": "a"}, {"type": "custom", "name": "a"}]`):    "tools[1].name",
		chat(`, "tool_choice": "required"`):                                    "tool_choice", chat(`, "tool_choice": "maybe"`): "tool_choice",
		chat(chatTools + `, "tool_choice": {"type": "function", "function": {"name": "moon"}}`): "tool_choice",

		chat(`, "functions": [{"name": "a"}]`): "functions", chat(`, "web_search_options": {}`): "web_search_options",
		chat(`, "modalities": ["text", "audio"]`): "modalities[1]", chat(`, "audio": {"voice": "x"}`): "audio",
		chat(`, "chat_template_kwargs": {"x": 1}`): "chat_template_kwargs",
	} {
		reply := node.call(t, "POST", chatPath, body, 400)
		if param, message := at(t, reply, "error.param"), at(t, reply, "error.message").(string); param != field || !strings.HasPrefix(message, field+": ") {
			t.Errorf("%.100s: got %s, want field %s", body, reply, field)
		}
	}
	for _, body := range []string{"", "{", "[]", chat("") + "}", chat(`, "x": ` + strings.Repeat("[", 128) + strings.Repeat("]", 128))} {
		if reply := node.call(t, "POST", chatPath, body, 400); !strings.Contains(reply, "the body") {
			t.Errorf("%.100s: got %s", body, reply)
		}
	}
	if len(node.requests) > 0 {
		t.Errorf("the node got %+v", node.requests)
	}
}

const (
	tideSchema = `{"type":"object","properties":{"port":{"type":"string"},"day":{"type":"integer"}}}`
	chatTools  = `, "tools": [{"type": "function", "function": {"name": "tide", "description": "High water.", "parameters": ` + tideSchema + `}}]`
)

var tide = inference.Tool{Name: "tide", Description: "High water.", Parameters: tideSchema}

// calling thinks, speaks, and then makes two calls.
func calling() *fakeNode {
	return &fakeNode{outputs: []inference.Output{
		{Prefill: &inference.Prefill{Total: 9}},
		{Tokens: []int32{1}, Reasoning: "Ask "},
		{Tokens: []int32{2}, Reasoning: "twice.", Text: "Wait"},
		{Tokens: []int32{3}, Text: ".", Calls: []inference.ToolCall{{Name: "tide", Arguments: `{"port":"Oban"}`}}},
		{Tokens: []int32{4}, Calls: []inference.ToolCall{{Name: "tide", Arguments: `{"port":"Mull"}`}}},
		{Tokens: []int32{5}, Finish: &inference.Finish{Reason: inference.Stopped, PromptTokens: 9, CachedTokens: 4, CompletionTokens: 5, ReasoningTokens: 2}},
	}}
}

// prompt returns the latest that reached the node, without what differs from run to run.
func (n *fakeNode) prompt() inference.Prompt {
	p := n.requests[len(n.requests)-1].Prompt
	p.Seed, p.Date, p.Caller, p.Group = 0, "", "", ""
	return p
}

func wantEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %+v\nwant %+v", got, want)
	}
}

// data returns what the events of a stream carry, without its comments.
func data(body string) (values []string) {
	for _, event := range events(body) {
		if _, value, ok := strings.Cut(event, "data: "); ok && event[0] != ':' {
			values = append(values, value)
		}
	}
	return values
}

func TestChatCallsTools(t *testing.T) {
	whole := calling().call(t, "POST", chatPath, chat(chatTools), 200)
	wantJSON(t, whole, "choices.0.finish_reason", `"tool_calls"`, "choices.0.message.reasoning_content", `"Ask twice."`,
		"choices.0.message.content", `"Wait."`, "choices.0.message.tool_calls.1.function", `{"name": "tide", "arguments": "{\"port\":\"Mull\"}"}`,
		"usage.completion_tokens_details.reasoning_tokens", "2")

	chunks := data(calling().call(t, "POST", chatPath, chat(chatTools+`, "stream": true`), 200))
	wantJSON(t, chunks[0], "choices.0.delta", `{"role": "assistant", "content": "", "reasoning_content": "Ask "}`)
	wantJSON(t, chunks[2], "choices.0.delta.tool_calls.0.index", "0")
	wantJSON(t, chunks[3], "choices.0.delta.tool_calls.0.index", "1", "choices.0.delta.content", "null")
	wantJSON(t, chunks[4], "choices.0.finish_reason", `"tool_calls"`)
	if id := "choices.0.delta.tool_calls.0.id"; at(t, chunks[2], id) == at(t, chunks[3], id) {
		t.Errorf("both calls have the id %s", at(t, chunks[2], id))
	}
}

func TestALimitAfterACallIsStillALimit(t *testing.T) {
	node := calling()
	node.outputs[5].Finish.Reason = inference.Length
	wantJSON(t, node.call(t, "POST", chatPath, chat(chatTools), 200), "choices.0.finish_reason", `"length"`)
	wantJSON(t, node.call(t, "POST", messagesPath, message(`, "max_tokens": 5`), 200), "stop_reason", `"max_tokens"`)
	wantJSON(t, node.call(t, "POST", responsesPath, response(""), 200), "status", `"incomplete"`, "incomplete_details.reason", `"max_output_tokens"`)
	wantJSON(t, node.call(t, "POST", "/api/chat", chat(`, "stream": false`), 200), "done_reason", `"length"`)
}

func TestChatHistoryWithCallsIsTranslated(t *testing.T) {
	node := calling()
	node.call(t, "POST", chatPath, `{"model": "m", "logit_bias": {"7": -100}, "chat_template_kwargs": {"enable_thinking": true}, "messages": [
		{"role": "assistant", "content": null, "reasoning_content": "Hm.", "tool_calls": [{"id": "a", "function": {"name": "tide", "arguments": "{}"}}]},
		{"role": "tool", "tool_call_id": "a", "content": [{"type": "text", "text": "4 m"}]},
		{"role": "assistant", "function_call": {"name": "tide", "arguments": {"day": 1}}},
		{"role": "function", "name": "tide", "content": "5 m"}]`+chatTools+`}`, 200)
	wantEqual(t, node.prompt(), inference.Prompt{
		Messages: []inference.ChatMessage{
			{Role: "assistant", Reasoning: "Hm.", Calls: []inference.ToolCall{{ID: "a", Name: "tide", Arguments: "{}"}}},
			{Role: "tool", CallID: "a", Content: "4 m"},
			{Role: "assistant", Calls: []inference.ToolCall{{Name: "tide", Arguments: `{"day":1}`}}},
			{Role: "tool", Name: "tide", Content: "5 m"},
		},
		Tools: []inference.Tool{tide}, Thinking: new(true), ReasoningEffort: "medium", Sampling: inference.Sampling{Bias: []inference.Bias{{Token: 7, Bias: -100}}},
	})
}

func TestToolChoice(t *testing.T) {
	for choice, want := range map[string]inference.Prompt{
		`"auto", "parallel_tool_calls": false`: {SingleCall: true},
		`"none"`:                               {ToolUse: inference.MustNotCall},
		`"required"`:                           {ToolUse: inference.MustCall},
		`{"type": "function", "function": {"name": "tide"}}`:                                                      {ToolUse: inference.MustCall, Callable: []string{"tide"}, SingleCall: true},
		`{"type": "function", "name": "tide"}`:                                                                    {ToolUse: inference.MustCall, Callable: []string{"tide"}, SingleCall: true},
		`{"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [{"function": {"name": "tide"}}]}}`: {Callable: []string{"tide"}},
		`{"type": "allowed_tools", "mode": "auto", "tools": [{"type": "web_search"}]}`:                            {ToolUse: inference.MustNotCall},
	} {
		node := calling()
		node.call(t, "POST", chatPath, chat(chatTools+`, "tool_choice": `+choice), 200)
		got := node.prompt()
		wantEqual(t, inference.Prompt{ToolUse: got.ToolUse, Callable: got.Callable, SingleCall: got.SingleCall}, want)
	}
}

func TestASchemasDescriptionGoesBeforeAPrefix(t *testing.T) {
	node := answering()
	node.call(t, "POST", chatPath, `{"model": "m", "messages": [{"role": "assistant", "content": "{"}],
		"response_format": {"type": "json_schema", "json_schema": {"name": "tide", "description": "A tide.", "schema": `+strings.ReplaceAll(tideSchema, ",", ", ")+`}}}`, 200)
	p := node.prompt()
	if p.Schema != tideSchema || p.Messages[0].Content != "A tide." || p.Messages[1].Role != "assistant" {
		t.Errorf("got %+v", p)
	}
}

func TestSeveralChoices(t *testing.T) {
	node := answering()
	wantJSON(t, node.call(t, "POST", chatPath, chat(`, "n": 20, "seed": 5`), 200),
		"choices.19.index", "19", "choices.19.message.content", `"Hello\n"`, "usage.prompt_tokens", "9", "usage.completion_tokens", "60")
	seeds, ids := map[uint64]bool{}, map[inference.RequestID]bool{}
	for _, request := range node.requests {
		seeds[request.Prompt.Seed], ids[request.Request] = true, true
	}
	if len(seeds) != 20 || len(ids) != 20 || node.requests[0].Prompt.Seed != 5 {
		t.Errorf("got %d seeds and %d ids", len(seeds), len(ids))
	}

	body := node.call(t, "POST", chatPath, chat(`, "n": 3, "stream": true`), 200)
	for part, want := range map[string]int{`"role"`: 3, `"finish_reason":"length"`: 3, `"usage"`: 1, "[DONE]": 1} {
		if got := strings.Count(body, part); got != want {
			t.Errorf("%s comes %d times, want %d", part, got, want)
		}
	}
}

func TestBenchmark(t *testing.T) {
	node := answering()
	node.outputs[3].Finish.PeakBytes = 7
	wantJSON(t, node.call(t, "POST", "/bench/chat/completions", chat(""), 200),
		"generation_stats.peak_memory_usage", `{"inBytes": 7}`, "generation_stats.generation_tokens", "3",
		"power_usage.prefill_energy_joules", "0", "power_usage.nodes", "[]", "service_tier", "null", "choices.0.message.tool_calls", "null")
	if p := node.prompt(); !p.Benchmark || !p.NoPrefixCache {
		t.Errorf("got %+v", p)
	}
	if body := node.call(t, "POST", "/bench/chat/completions", chat(`, "use_prefix_cache": true, "stream": true`), 200); !strings.Contains(body, `{"in_bytes":7}`) || node.prompt().NoPrefixCache {
		t.Errorf("got %s for %+v", body, node.prompt())
	}
}

func TestAnUnsetLimitLeavesTheOtherInForce(t *testing.T) {
	node := answering()
	node.call(t, "POST", chatPath, chat(`, "max_tokens": 5, "max_completion_tokens": -1`), 200)
	wantEqual(t, node.requests[0].Prompt.MaxTokens, 5)
}
