package http

import (
	"io"
	"math"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"exo/core/wire"
)

const chatPath = "/v1/chat/completions"

func chat(fields string) string {
	return `{"model": "org/model", "messages": [{"role": "user", "content": "Hi"}]` + fields + `}`
}

func answering() *fakeNode {
	return &fakeNode{outputs: []wire.Output{
		{Prefill: &wire.Prefill{Total: 9}},
		{Tokens: []int32{1}, Text: "Hel", Logprobs: []wire.Logprob{{Bytes: []byte("Hel"), Logprob: -0.5, Top: []wire.Logprob{{Bytes: []byte{0xe2}, Logprob: math.Inf(-1)}}}}},
		{Tokens: []int32{2}},
		{Tokens: []int32{3}, Text: "lo\n", Finish: &wire.Finish{Reason: wire.Length, PromptTokens: 9, CompletionTokens: 3}},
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

func TestStatsSayWhatWasCachedAndGuessed(t *testing.T) {
	for cached, hit := range map[string]string{"0": `"none"`, "5": `"partial"`, "8": `"exact"`} {
		finish := &wire.Finish{Reason: wire.Length, PromptTokens: 9, DraftedTokens: 6, AcceptedTokens: 4}
		finish.CachedTokens, _ = strconv.Atoi(cached)
		node := &fakeNode{outputs: []wire.Output{{Tokens: []int32{1}, Finish: finish}}}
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
		unknown := &fakeNode{err: &wire.Refusal{Code: wire.NotFound, Reason: "no instance"}}
		wantJSON(t, unknown.call(t, "POST", chatPath, body, 404),
			"error", `{"message": "no instance; POST /place_instance makes one", "type": "invalid_request_error", "param": "model", "code": "model_not_found"}`)

		tooLong := &fakeNode{outputs: []wire.Output{{Finish: &wire.Finish{Reason: wire.Rejected, Error: "messages too long", Field: "messages"}}}}
		wantJSON(t, tooLong.call(t, "POST", chatPath, body, 400), "error.param", `"messages"`, "error.message", `"messages: too long"`)

		busy := (&fakeNode{err: &wire.Refusal{Code: wire.Busy}}).serve(localRequest("POST", chatPath, body))
		if busy.Code != 429 || busy.Header().Get("Retry-After") == "" {
			t.Errorf("a busy node answers %d %v", busy.Code, busy.Header())
		}
	}
}

func TestAnAnswerCutShortEndsWithItsReason(t *testing.T) {
	node := answering()
	node.outputs, node.err = node.outputs[:2], &wire.Refusal{Code: wire.Unavailable, Reason: "it fits nowhere"}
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
	want := wire.Prompt{
		Messages:  []wire.ChatMessage{{Role: "system", Content: "Be brief."}, {Role: "user", Content: "One\ntwo", Name: "ann"}},
		MaxTokens: 7, Stop: []string{"END"}, Date: got.Date, Thinking: new(false), ReasoningEffort: "none",
		Sampling: wire.Sampling{Temperature: new(0.0), TopK: new(100000), RepetitionWindow: new(8)},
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
		messages(`[{"role": "user", "content": [{"type": "image_url"}]}]`):             "messages[0].content[0].type",
		messages(`[{"role": "assistant", "tool_calls": [{"id": "a"}]}]`):               "messages[0].tool_calls",

		chat(`, "max_tokens": 0`): "max_tokens", chat(`, "max_tokens": 1.5`): "max_tokens",
		chat(`, "max_completion_tokens": -1`): "max_completion_tokens",
		chat(`, "seed": -1`):                  "seed", chat(`, "seed": 1e30`): "seed",
		chat(`, "temperature": -0.1`): "temperature", chat(`, "temperature": "hot"`): "temperature",
		chat(`, "top_p": 1.5`): "top_p", chat(`, "top_k": -2`): "top_k", chat(`, "min_p": 2`): "min_p",
		chat(`, "repetition_penalty": 0`): "repetition_penalty", chat(`, "presence_penalty": 3`): "presence_penalty",
		chat(`, "stop": ""`): "stop", chat(`, "stop": ["a", 5]`): "stop[1]", chat(`, "stream": "yes"`): "stream",
		chat(`, "top_logprobs": 2`): "top_logprobs", chat(`, "logprobs": true, "top_logprobs": 21`): "top_logprobs",
		chat(`, "reasoning_effort": "huge"`): "reasoning_effort", chat(`, "n": 2`): "n",
		chat(`, "tools": [{"type": "function"}]`): "tools", chat(`, "logit_bias": {"5": 1}`): "logit_bias",
		chat(`, "response_format": {"type": "json_object"}`): "response_format.type",
	} {
		reply := node.call(t, "POST", chatPath, body, 400)
		if param, message := at(t, reply, "error.param"), at(t, reply, "error.message").(string); param != field || !strings.HasPrefix(message, field+": ") {
			t.Errorf("%.100s: got %s, want field %s", body, reply, field)
		}
	}
	for _, body := range []string{"", "{", "[]", chat("") + "}", chat(`, "x": ` + strings.Repeat("[", 20_000))} {
		if reply := node.call(t, "POST", chatPath, body, 400); !strings.Contains(reply, "the body") {
			t.Errorf("%.100s: got %s", body, reply)
		}
	}
	if len(node.requests) > 0 {
		t.Errorf("the node got %+v", node.requests)
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestOversizedBodyIsRefused(t *testing.T) {
	for _, length := range []int64{-1, 1 << 30} {
		request := localRequest("POST", chatPath, "")
		request.Body, request.ContentLength = io.NopCloser(endless{}), length
		if reply := answering().serve(request); reply.Code != http.StatusRequestEntityTooLarge {
			t.Errorf("with length %d: got %d", length, reply.Code)
		}
	}
}
