package http

import (
	"strings"
	"testing"

	"exo/core/inference"
)

func TestEchoScoresThePrompt(t *testing.T) {
	x := inference.Logprob{Bytes: []byte("x"), Logprob: -1}
	node := &fakeNode{outputs: []inference.Output{{
		Echo:   []inference.Logprob{{Bytes: []byte("é")}, {Bytes: []byte(" b"), Logprob: -2, Top: []inference.Logprob{x}}},
		Tokens: []int32{1}, Text: "x", Logprobs: []inference.Logprob{x},
		Finish: &inference.Finish{Reason: inference.Length, PromptTokens: 2, CompletionTokens: 1},
	}}}
	ask := func(fields string) string {
		return node.call(t, "POST", "/v1/completions", `{"model": "m", "echo": true, `+fields+`}`, 200)
	}
	wantJSON(t, ask(`"prompt": [[7, 8]], "logprobs": 1, "max_tokens": 1`), "choices.0.text", `"é bx"`, "choices.0.logprobs",
		`{"tokens": ["é", " b", "x"], "token_logprobs": [null, -2, -1], "text_offset": [0, 1, 3], "top_logprobs": [null, {" b": -2, "x": -1}, {"x": -1}]}`)
	wantEqual(t, node.prompt(), inference.Prompt{Task: inference.Complete, Tokens: []int32{7, 8}, MaxTokens: 1, Echo: true, Logprobs: true, TopLogprobs: 1})

	for _, reply := range []string{ask(`"prompt": "é b", "logprobs": 0, "max_tokens": 0`), data(ask(`"prompt": "é b", "logprobs": 0, "max_tokens": 0, "stream": true`))[0]} {
		wantJSON(t, reply, "choices.0.text", `"é b"`, "choices.0.logprobs.token_logprobs", "[null, -2]", "usage.completion_tokens", "0")
	}
}

func TestEchoedTokensHaveTheirPlaceInTheText(t *testing.T) {
	var echo []inference.Logprob
	for _, token := range []string{"<s>", " a", "\xf0\x9f", "\x98", "\x80", " b"} {
		echo = append(echo, inference.Logprob{Bytes: []byte(token)})
	}
	node := &fakeNode{outputs: []inference.Output{{
		Echo: echo, Tokens: []int32{1}, Text: "x", Logprobs: []inference.Logprob{{Bytes: []byte("x")}}, Finish: &inference.Finish{Reason: inference.Length},
	}}}
	reply := node.call(t, "POST", "/v1/completions", `{"model": "m", "prompt": "a😀 b", "echo": true, "logprobs": 0}`, 200)
	wantJSON(t, reply, "choices.0.text", `"a😀 bx"`, "choices.0.logprobs.text_offset", "[0, 0, 1, 2, 2, 2, 4]")
}

func TestConstraintsAndEndings(t *testing.T) {
	for fields, want := range map[string]inference.Prompt{
		`"guided_regex": "a+"`:                                       {Grammar: &inference.Grammar{Regex: "a+"}},
		`"structured_outputs": {"choice": ["a", "b"]}`:               {Grammar: &inference.Grammar{Choices: []string{"a", "b"}}},
		`"grammar": "root ::= [a]", "guided_regex": ""`:              {Grammar: &inference.Grammar{Rules: "root ::= [a]"}},
		`"guided_json": " {\"type\": \"null\"}"`:                     {Schema: `{"type":"null"}`},
		`"structured_outputs": {"json_object": true}`:                {Schema: `{"type":"object"}`},
		`"ignore_eos": true, "min_tokens": 3, "stop_token_ids": [4]`: {IgnoreEOS: true, MinTokens: 3, StopTokens: []int32{4}},
	} {
		node := answering()
		node.call(t, "POST", chatPath, chat(", "+fields), 200)
		want.Messages = node.prompt().Messages
		wantEqual(t, node.prompt(), want)
	}
	for fields, field := range map[string]string{
		`"guided_regex": "a", "grammar": "b"`:                             "grammar",
		`"guided_regex": "a", "response_format": {"type": "json_object"}`: "guided_regex",
		`"guided_choice": []`:                                             "guided_choice", `"guided_regex": 5`: "guided_regex", `"guided_json": "{"`: "guided_json",
		`"grammar": "` + strings.Repeat("a", 256<<10) + `"`: "grammar",
		`"min_tokens": 9, "max_completion_tokens": 8`:       "min_tokens",
	} {
		wantJSON(t, answering().call(t, "POST", chatPath, chat(", "+fields), 400), "error.param", `"`+field+`"`)
	}
	rejecting := &fakeNode{outputs: []inference.Output{{Finish: &inference.Finish{Reason: inference.Rejected, Field: "grammar", Error: "no"}}}}
	wantJSON(t, rejecting.call(t, "POST", chatPath, chat(`, "guided_regex": "("`), 400), "error.param", `"guided_regex"`)
}

func TestFillInTheMiddle(t *testing.T) {
	node := answering()
	want := inference.Prompt{Task: inference.Complete, Texts: []string{"a"}, Infill: &inference.Infill{Suffix: "b"}, MaxTokens: 16}
	node.call(t, "POST", "/v1/completions", `{"model": "m", "prompt": "a", "suffix": "b"}`, 200)
	wantEqual(t, node.prompt(), want)
	node.call(t, "POST", "/api/generate", `{"model": "m", "prompt": "a", "suffix": "b", "options": {"num_predict": 16}}`, 200)
	wantEqual(t, node.prompt(), want)

	infill := func(fields string) string {
		return node.call(t, "POST", "/infill", `{"model": "m", "input_suffix": "b", "prompt": "a"`+fields+`}`, 200)
	}
	wantJSON(t, infill(`, "n_predict": 16`), "content", `"Hello\n"`, "stop_type", `"limit"`, "timings.prompt_n", "9")
	wantEqual(t, node.prompt(), want)
	wantJSON(t, infill(`, "n_predict": 0, "response_fields": ["content", "timings/predicted_n", ""]`), "", `{"content": "", "timings/predicted_n": 0}`)
	chunks := data(infill(`, "stream": true, "input_prefix": "z", "n_indent": 2, "input_extra": [{"filename": "f", "text": "x"}]`))
	wantJSON(t, chunks[0], "", `{"content": "Hel", "stop": false}`)
	wantJSON(t, chunks[len(chunks)-1], "stop", "true", "tokens_predicted", "3")
	wantEqual(t, node.prompt(), inference.Prompt{
		Task: inference.Complete, Texts: []string{"za"},
		Infill: &inference.Infill{Suffix: "b", MinIndent: 2, Files: []inference.SourceFile{{Name: "f", Text: "x"}}},
	})
	wantJSON(t, node.call(t, "POST", "/infill", `{"input_prefix": "a"}`, 400), "error.param", `"model"`)
}

func TestTokenize(t *testing.T) {
	node := &fakeNode{outputs: []inference.Output{{Text: "Hi", Finish: &inference.Finish{Reason: inference.Stopped, Tokens: []int32{4, 5}, ContextLength: 99}}}}
	wantJSON(t, node.call(t, "POST", "/tokenize", `{"model": "m", "prompt": "Hi", "add_special_tokens": false}`, 200),
		"", `{"count": 2, "max_model_len": 99, "tokens": [4, 5], "token_strs": null}`)
	wantEqual(t, node.prompt(), inference.Prompt{Task: inference.Tokenize, Texts: []string{"Hi"}, NoSpecialTokens: true})
	node.call(t, "POST", "/tokenize", chat(`, "return_token_strs": true`), 200)
	wantEqual(t, node.prompt(), inference.Prompt{Task: inference.Tokenize, Messages: []inference.ChatMessage{{Role: "user", Content: "Hi"}}, Echo: true})
	wantJSON(t, node.call(t, "POST", "/detokenize", `{"model": "m", "tokens": [4, 5]}`, 200), "prompt", `"Hi"`)
	wantEqual(t, node.prompt(), inference.Prompt{Task: inference.Detokenize, Tokens: []int32{4, 5}})
	wantJSON(t, node.call(t, "POST", "/tokenize", `{"model": "m"}`, 400), "error.param", `"prompt"`)
}

func TestOnlyTheAssistantsMessageIsContinued(t *testing.T) {
	for _, path := range []string{"/v1/chat/completions", "/tokenize"} {
		wantJSON(t, answering().call(t, "POST", path, chat(`, "continue_final_message": true`), 400), "error.param", `"continue_final_message"`)
		wantJSON(t, answering().call(t, "POST", path, chat(`, "add_generation_prompt": false`), 400), "error.param", `"add_generation_prompt"`)
		answering().call(t, "POST", path, `{"model": "m", "continue_final_message": true, "add_generation_prompt": false,
			"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Well"}]}`, 200)
	}
}
