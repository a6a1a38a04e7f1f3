package http

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"exo/core/cluster"
	"exo/core/inference"
)

// transcriptOf shows each message as role(reasoning):content, with a # for each of its images.
func transcriptOf(p inference.Prompt) string {
	var turns []string
	for _, m := range p.Messages {
		if m.Reasoning != "" {
			m.Role += "(" + m.Reasoning + ")"
		}
		turns = append(turns, m.Role+":"+strings.ReplaceAll(m.Content, inference.OmittedAttachment, "OUT")+strings.Repeat("#", len(m.Images)))
	}
	return strings.Join(turns, " | ")
}

func TestNothingInAHistoryEndsTheConversation(t *testing.T) {
	_, png := greyPNG(t, 1, 1)
	fill := strings.NewReplacer(
		"HI", `{"role": "user", "content": "Hi"}`, "OH", `{"role": "assistant", "content": "Oh"}`, "PNG", png,
		"PDF", `{"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "JVBERi0="}}`,
	).Replace
	chats, responses, messages, ollama := dialects[0], dialects[2], dialects[3], dialects[4]
	for _, c := range []struct {
		dialect
		fields, want string
	}{
		{chats, `"messages": [HI, OH, {"role": "developer", "content": "S"}]`, "user:Hi | assistant:Oh | system:S"},
		{responses, `"input": [HI, OH, {"role": "developer", "content": "S"}]`, "user:Hi | assistant:Oh | system:S"},
		{messages, `"messages": [HI, OH, {"role": "system", "content": "S"}]`, "user:Hi | assistant:Oh | system:S"},
		{ollama, `"messages": [HI, OH, {"role": "system", "content": "S"}]`, "user:Hi | assistant:Oh | system:S"},

		{chats, `"messages": [{"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm"}, {"type": "redacted_thinking"},
			{"type": "thinking", "thinking": [{"type": "text", "text": "so"}]}, {"type": "text", "text": "Oh"}]}, HI]`, "assistant(Hm\nso):Oh | user:Hi"},
		{chats, `"messages": [{"role": "user", "content": [{"type": "text", "text": "a"}, {"type": "file"}, {"type": "text", "text": "b"},
			{"type": "image_url", "image_url": "PNG"}]}, HI]`, "user:a\nOUT\nb# | user:Hi"},
		{chats, `"messages": [{"role": "assistant", "content": [{"type": "image_url", "image_url": "PNG"}]}, HI]`, "assistant:OUT | user:Hi"},
		{ollama, `"messages": [HI, {"role": "tool", "content": "a", "images": ["broken", "PNG"]}]`, "user:Hi | tool:OUT\na#"},

		{responses, `"input": [{"type": "function_call_output", "output": [{"type": "input_file"}, {"type": "input_image", "file_id": "f"}]}]`, "tool:OUT\nOUT"},
		{responses, `"input": [{"type": "agent_message", "author": "/a", "recipient": "/b", "content": [{"type": "input_text", "text": "Go"},
			{"type": "encrypted_content", "encrypted_content": "on"}]}]`, "user:Message from /a to /b:\nGo\non"},
		{responses, `"input": [{"type": "program", "call_id": "c", "code": "f()"}, {"type": "program_output", "call_id": "c", "result": "7"},
			{"type": "reasoning_deadline"}, {"type": "current_time_reminder", "current_time": "noon"}]`, "assistant: | tool:7 | system:The time is now noon"},

		{messages, `"messages": [{"role": "user", "content": [{"type": "tool_result", "content": [{"type": "text", "text": "a"}, PDF]}]}]`, "tool:a\nOUT"},
		{messages, `"messages": [{"role": "user", "content": [{"type": "tool_result", "content": "a"}, PDF]}]`, "tool:a | user:OUT"},
		{messages, `"messages": [{"role": "user", "content": [{"type": "tool_result", "content": [{"type": "search_result",
			"citations": {"enabled": true}, "content": [{"type": "text", "text": "a"}]}]}]}]`, "tool:a"},
		{messages, `"messages": [{"role": "user", "content": [{"type": "tool_result", "content": "a"},
			{"type": "mid_conv_system", "content": [{"type": "text", "text": "S"}]}]}]`, "tool:a | system:S"},
		{messages, `"messages": [{"role": "assistant", "content": [{"type": "compaction", "content": "So far"}, {"type": "fallback"}]}, HI]`, "assistant:So far | user:Hi"},
		{messages, `"messages": [HI, {"role": "system", "content": "old", "clear_at": "next_user_message"}, OH, HI,
			{"role": "system", "content": "new", "clear_at": "next_user_message"}]`, "user:Hi | system: | assistant:Oh | user:Hi | system:new"},
	} {
		node := answering()
		if node.call(t, "POST", c.path, c.with(fill(c.fields)), 200); transcriptOf(node.prompt()) != c.want {
			t.Errorf("%s %s: got %q, want %q", c.path, c.fields, transcriptOf(node.prompt()), c.want)
		}
	}
	rejection := answering().call(t, "POST", messagesPath, messages.with(fill(`"messages": [{"role": "user", "content": [PDF]}]`)), 400)
	if !strings.Contains(rejection, "messages[0].content[0].source.type") {
		t.Errorf("a question with a PDF gets %s", rejection)
	}
}

func TestALongConversationLosesItsOldestImages(t *testing.T) {
	_, png := greyPNG(t, 1, 1)
	node := answering()
	node.call(t, "POST", "/api/chat", chat(`, "messages": [`+strings.Repeat(`{"role": "tool", "images": ["`+png+`"]}, `, 66)+`{"role": "user", "content": "Hi"}]`), 200)
	wantEqual(t, transcriptOf(node.prompt()), strings.Repeat("tool:OUT | ", 2)+strings.Repeat("tool:# | ", 64)+"user:Hi")
}

func TestAHistoryChangesTheToolsAndTheEffort(t *testing.T) {
	node := answering()
	node.call(t, "POST", messagesPath, message(`, "tools": [{"name": "old"}, {"name": "later", "defer_loading": true}], "thinking": {"type": "adaptive"},
		"messages": [{"role": "user", "content": "Hi"}, {"role": "system", "output_config": {"effort": "low"}}, {"role": "system", "content": [
		{"type": "tool_removal", "tool": {"name": "old"}}, {"type": "tool_addition", "tool": {"name": "later"}},
		{"type": "tool_addition", "tool": {"definition": {"name": "new"}}}]}]`), 200)
	if p := node.prompt(); len(p.Tools) != 2 || p.Tools[0].Name != "later" || p.Tools[1].Name != "new" || p.ReasoningEffort != "low" {
		t.Errorf("got %+v", p)
	}
	node.call(t, "POST", responsesPath, response(`, "reasoning": {"effort": "low"},
		"input": [{"type": "configuration_update", "reasoning": {"effort": "high"}}, {"role": "user", "content": "Hi"}]`), 200)
	wantEqual(t, node.prompt().ReasoningEffort, "high")
}

func TestAPromptBeyondTheContextIsRefusedInEachVendorsWords(t *testing.T) {
	refusing := func(tokens int) *fakeNode {
		finish := inference.Finish{Reason: inference.Rejected, Field: "messages", Error: "no room", TooLong: true, PromptTokens: tokens, ContextLength: 8}
		return &fakeNode{outputs: []inference.Output{{Finish: &finish}}}
	}
	const openAI, ollama = "maximum context length is 8 tokens. However, you requested 9 tokens", "the input length exceeds the context length"
	for i, want := range []string{openAI, openAI, openAI, "prompt is too long: 9 tokens > 8 maximum", ollama, ollama} {
		d := dialects[i]
		for _, stream := range []bool{true, false} {
			reply := refusing(9).call(t, "POST", d.path, d.with(fmt.Sprint(`"stream": `, stream)), 400)
			if got := at(t, reply, d.message).(string); !strings.Contains(got, want) {
				t.Errorf("%s says %q", d.path, got)
			}
		}
	}
	wantJSON(t, refusing(9).call(t, "POST", responsesPath, response(""), 400), "error.code", `"context_length_exceeded"`, "error.param", `"input"`)
	wantJSON(t, refusing(8).call(t, "POST", messagesPath, message(""), 400), "error.message", `"prompt is too long: 8 tokens > 7 maximum"`)
}

func TestNoTokensAtAllOnlyWarmsTheCache(t *testing.T) {
	node := answering()
	wantJSON(t, node.call(t, "POST", messagesPath, message(`, "max_tokens": 0`), 200),
		"content", "[]", "stop_reason", `"max_tokens"`, "usage.input_tokens", "9", "usage.output_tokens", "0")
	wantEqual(t, node.prompt().MaxTokens, 1)
}

func TestNumbersAsOtherServersTakeThem(t *testing.T) {
	for i, form := range []string{
		`"seed": N, "top_k": N, "max_tokens": N`, `"seed": N, "top_k": N, "max_tokens": N`, `"seed": N, "top_k": N, "max_output_tokens": N`,
		`"seed": N, "top_k": N, "max_tokens": N`, `"options": {"seed": N, "top_k": N, "num_predict": N}`, `"options": {"seed": N, "top_k": N, "num_predict": N}`,
	} {
		d := dialects[i]
		send := func(number string) inference.Prompt {
			node := answering()
			node.call(t, "POST", d.path, d.with(strings.ReplaceAll(form, "N", number)), 200)
			return node.requests[0].Prompt
		}
		if p := send("-1"); p.MaxTokens != 0 || !reflect.DeepEqual(p.Sampling, inference.Sampling{}) || p.Seed == send("-1").Seed {
			t.Errorf("%s takes -1 as %+v", d.path, p)
		}
		for _, number := range []string{"40.0", "4e1", "400E-1"} {
			if p := send(number); p.MaxTokens != 40 || *p.Sampling.TopK != 40 || p.Seed != 40 {
				t.Errorf("%s takes %s as %+v", d.path, number, p)
			}
		}
	}

	node := answering()
	node.call(t, "POST", chatPath, chat(`, "n": 1.0, "seed": 9007199254740993.0, "tools": [{"function": {"name": "f", "parameters": {"minimum":1.0}}}]`), 200)
	wantEqual(t, node.requests[0].Prompt.Seed, 9007199254740993)
	wantEqual(t, node.prompt().Tools[0].Parameters, `{"minimum":1.0}`)
	for _, number := range []string{"1.5", "1e30", "1e999999999", "1e-999999999"} {
		wantJSON(t, node.call(t, "POST", chatPath, chat(`, "n": `+number), 400), "error.param", `"n"`)
	}
}

func TestOllamasTagsAnswerAProbeAndNameCapabilities(t *testing.T) {
	node := answering().holding(cluster.Card{Model: "org/model", Thinks: true})
	node.call(t, "HEAD", "/api/tags", "", 200)
	wantJSON(t, node.call(t, "GET", "/api/tags", "", 200), "models.0.capabilities", `["completion", "tools", "thinking"]`)
}

func TestOllamasEmptyWindowTurnsOffEvenTheModelsOwnPenalty(t *testing.T) {
	node := answering()
	node.call(t, "POST", "/api/chat", chat(`, "options": {"repeat_last_n": 0, "repeat_penalty": 1.3}`), 200)
	wantEqual(t, node.prompt().Sampling, inference.Sampling{RepetitionPenalty: new(1.0)})
}
