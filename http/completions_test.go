package http

import (
	"encoding/binary"
	"math"
	"strings"
	"testing"

	"exo/core/inference"
)

func TestTextCompletion(t *testing.T) {
	node := answering()
	wantJSON(t, node.call(t, "POST", "/v1/completions", `{"model": "m", "prompt": ["Say", "Sing"], "n": 2, "echo": true}`, 200),
		"object", `"text_completion"`, "choices.2", `{"index": 2, "text": "SingHello\n", "logprobs": null, "finish_reason": "length"}`,
		"usage.prompt_tokens", "18", "usage.completion_tokens", "12")
	wantEqual(t, node.prompt(), inference.Prompt{Task: inference.Complete, Texts: []string{"Sing"}, MaxTokens: 16})

	node.call(t, "POST", "/v1/completions", `{"model": "m", "prompt": [ 5, 6]}`, 200)
	wantEqual(t, node.prompt().Tokens, []int32{5, 6})

	chunks := data(node.call(t, "POST", "/v1/completions", `{"model": "m", "prompt": "Say é", "logprobs": 1, "stream": true}`, 200))
	wantJSON(t, chunks[0], "choices.0.text", `"Hel"`, "choices.0.logprobs",
		`{"tokens": ["Hel"], "token_logprobs": [-0.5], "text_offset": [5], "top_logprobs": [{"Hel": -0.5, "\ufffd": -9999}]}`)
	wantJSON(t, chunks[1], "choices.0.text", `"lo\n"`, "choices.0.finish_reason", `"length"`)
}

func TestTextCompletionRefusesWhatItCannotHonour(t *testing.T) {
	for fields, field := range map[string]string{
		`"prompt": []`: "prompt", `"prompt": [[5, -1]]`: "prompt[0][1]", `"prompt": [true]`: "prompt[0]",
		`"prompt": [1], "suffix": "b"`: "suffix", `"prompt": "a", "best_of": 2`: "best_of",
		`"prompt": "a", "max_tokens": 0`: "max_tokens", `"prompt": ["a", "b"], "n": 128`: "prompt",
	} {
		wantJSON(t, answering().call(t, "POST", "/v1/completions", `{"model": "m", `+fields+`}`, 400), "error.param", `"`+field+`"`)
	}
}

func embedding(vector ...float32) *fakeNode {
	data, _ := binary.Append(nil, binary.LittleEndian, vector)
	return &fakeNode{outputs: []inference.Output{{Finish: &inference.Finish{Reason: inference.Stopped, PromptTokens: 4, Embeddings: [][]byte{data}}}}}
}

func TestEmbeddings(t *testing.T) {
	node := embedding(3, 4, 12)
	embed := func(fields string, status int) string {
		return node.call(t, "POST", "/v1/embeddings", `{"model": "m", `+fields+`}`, status)
	}
	wantJSON(t, embed(`"input": "a"`, 200), "data", `[{"object": "embedding", "index": 0, "embedding": [3, 4, 12]}]`, "usage.total_tokens", "4")
	wantEqual(t, node.prompt(), inference.Prompt{Task: inference.Embed, Texts: []string{"a"}, Pooling: &inference.Pooling{}})
	wantJSON(t, embed(`"input": ["a"], "encoding_format": "base64"`, 200), "data.0.embedding", `"AABAQAAAgEAAAEBB"`)
	wantJSON(t, embed(`"input": "a", "dimensions": 2`, 200), "data.0.embedding", "[0.6, 0.8]")
	wantJSON(t, embed(`"input": "a", "dimensions": 4`, 400), "error.param", `"dimensions"`)
	wantJSON(t, embed(`"input": []`, 400), "error.param", `"input"`)
	if reply := embed(`"input": [[9906, 1917]]`, 400); !strings.Contains(reply, "must be text") {
		t.Errorf("token ids get %s", reply)
	}

	wantJSON(t, embed(`"input": [`+strings.Repeat(`"a", `, 64)+`"last"]`, 200), "usage.prompt_tokens", "8")
	wantEqual(t, node.prompt().Texts, []string{"last"})
	embed(`"input": ["`+strings.Repeat("long ", 20_000)+`", "a", "b"]`, 200)
	wantEqual(t, node.prompt().Texts, []string{"a", "b"})

	embedding(float32(math.NaN())).call(t, "POST", "/v1/embeddings", `{"model": "m", "input": "a"}`, 500)
}
