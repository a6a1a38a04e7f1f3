package http

import (
	"context"
	"strings"
	"testing"
	"time"

	"exo/core"
	"exo/core/cluster"
	"exo/core/inference"
)

func lines(body string) []string { return strings.Split(strings.TrimSpace(body), "\n") }

// holding gives a node models on its disk.
func (n *fakeNode) holding(cards ...cluster.Card) *fakeNode {
	self := core.NodeView{}
	for _, c := range cards {
		self.Status.Inventory.Models = append(self.Status.Inventory.Models, cluster.LocalModel{Card: c})
	}
	n.view = core.View{Nodes: []core.NodeView{self}}
	return n
}

func TestOllamaChat(t *testing.T) {
	for _, path := range []string{"/api/chat", "/ollama/api/chat", "/ollama/api/api/chat", "/ollama/api/v1/chat"} {
		node := calling()
		node.outputs[5].Finish.GenerationRate = 10
		got := lines(node.call(t, "POST", path, chat(chatTools), 200))
		wantJSON(t, got[0], "done", "false", "message", `{"role": "assistant", "content": "", "thinking": "Ask "}`)
		wantJSON(t, got[3], "message.tool_calls.0.function", `{"index": 1, "name": "tide", "arguments": {"port": "Mull"}}`)
		wantJSON(t, got[4], "done", "true", "done_reason", `"stop"`, "message", `{"role": "assistant", "content": ""}`,
			"prompt_eval_count", "9", "eval_count", "5", "eval_duration", "5e8")
		wantEqual(t, node.prompt().Tools, []inference.Tool{tide})
	}
	wantJSON(t, calling().call(t, "POST", "/api/chat", chat(`, "stream": false`), 200),
		"done", "true", "message.thinking", `"Ask twice."`, "message.content", `"Wait."`, "message.tool_calls.1.function.index", "1")
}

func TestOllamaGenerate(t *testing.T) {
	node := answering()
	wantJSON(t, node.call(t, "POST", "/api/generate", `{"model": "m", "system": "Be brief.", "prompt": "Hi", "stream": false, "think": "low",
		"format": `+tideSchema+`, "suffix": "", "template": "", "context": null, "options": {"num_predict": -1, "top_k": 40.0, "seed": -1,
		"repeat_penalty": 1.1, "repeat_last_n": 64, "num_ctx": 2048, "mirostat": 0, "stop": ["x"]}}`, 200), "response", `"Hello\n"`)
	wantEqual(t, node.prompt(), inference.Prompt{
		Messages: []inference.ChatMessage{{Role: "system", Content: "Be brief."}, {Role: "user", Content: "Hi"}},
		Thinking: new(true), ReasoningEffort: "low", Schema: tideSchema, Stop: []string{"x"},
		Sampling: inference.Sampling{TopK: new(40), RepetitionPenalty: new(1.1), RepetitionWindow: new(64)},
	})

	node.call(t, "POST", "/api/generate", `{"model": "m", "prompt": "1, 2,", "raw": true, "format": "json"}`, 200)
	wantEqual(t, node.prompt(), inference.Prompt{Task: inference.Complete, Texts: []string{"1, 2,"}, Schema: `{"type":"object"}`})
}

func TestKeepAliveLoadsAndUnloads(t *testing.T) {
	node := answering().holding(cluster.Card{Model: "org/model"})
	for value, want := range map[string]time.Duration{`"1h"`: time.Hour, `90`: 90 * time.Second, `"2.5"`: 2500 * time.Millisecond, `-1`: -1, `1e99`: -1} {
		wantJSON(t, node.call(t, "POST", "/api/generate", `{"model": "org/model", "keep_alive": `+value+`}`, 200), "done_reason", `"load"`, "response", `""`)
		wantEqual(t, *node.requests[len(node.requests)-1].KeepAlive, want)
		wantEqual(t, node.prompt().Task, inference.Load)
	}
	node.requests = nil
	wantJSON(t, node.call(t, "POST", "/api/chat", `{"model": "org/model:latest", "messages": [], "keep_alive": 0}`, 200), "done_reason", `"unload"`)
	if len(node.requests) > 0 || node.commands[0].Unload != "org/model" {
		t.Errorf("the node got %+v and %+v", node.requests, node.commands)
	}
}

func TestOllamaRefusesWhatItCannotHonour(t *testing.T) {
	for fields, field := range map[string]string{
		`"template": "{{ .Prompt }}"`: "template", `"context": [1]`: "context", `"images": ["AA=="]`: "images[0]",
		`"format": "yaml"`: "format", `"think": 5`: "think", `"keep_alive": "soon"`: "keep_alive", `"raw": true, "system": "s"`: "system",
		`"options": {"mirostat": 2}`: "options.mirostat", `"options": {"seed": -2}`: "options.seed",
		`"options": {"num_predict": -3}`: "options.num_predict", `"options": {"repeat_penalty": -1}`: "options.repeat_penalty",
		`"options": {"top_k": "many"}`: "options.top_k",
	} {
		reply := answering().call(t, "POST", "/api/generate", `{"model": "m", "prompt": "Hi", `+fields+`}`, 400)
		if !strings.HasPrefix(at(t, reply, "error").(string), field+": ") {
			t.Errorf("%s: got %s, want field %s", fields, reply, field)
		}
	}
}

func TestAFailedOllamaStreamEndsInAnError(t *testing.T) {
	node := answering()
	node.outputs, node.err = node.outputs[:2], &cluster.StatusError{Code: cluster.Unavailable, Reason: "it fits nowhere"}
	wantJSON(t, lines(node.call(t, "POST", "/api/chat", chat(""), 200))[1], "", `{"error": "it fits nowhere"}`)
}

func TestOllamaEmbeds(t *testing.T) {
	node := embedding(3, 4)
	wantJSON(t, node.call(t, "POST", "/api/embed", `{"model": "m", "input": "a"}`, 200), "embeddings", "[[0.6, 0.8]]", "prompt_eval_count", "4")
	wantEqual(t, node.prompt(), inference.Prompt{Task: inference.Embed, Texts: []string{"a"}, Truncate: true, Pooling: &inference.Pooling{}})
	wantJSON(t, node.call(t, "POST", "/api/embed", `{"model": "m", "input": ""}`, 200), "embeddings", "[]")
	wantJSON(t, node.call(t, "POST", "/api/embeddings", `{"model": "m", "prompt": "a"}`, 200), "embedding", "[3, 4]")
}

func TestOllamaDescribesModels(t *testing.T) {
	node := answering().holding(
		cluster.Card{Model: "org/thinker", Family: "qwen3", Bytes: 99, ContextLength: 4096, Thinks: true}, cluster.Card{Model: "org/embedder", Kind: cluster.EmbeddingModel})
	wantJSON(t, node.call(t, "GET", "/api/tags", "", 200), "models.0.name", `"org/embedder"`, "models.1.size", "99", "models.1.details.family", `"qwen3"`)
	wantJSON(t, node.call(t, "POST", "/ollama/api/show", `{"name": "org/thinker:latest"}`, 200), "capabilities", `["completion", "tools", "thinking"]`,
		"model_info", `{"general.architecture": "qwen3", "general.basename": "org/thinker", "qwen3.context_length": 4096}`)
	wantJSON(t, node.call(t, "POST", "/api/show", `{"model": "org/embedder"}`, 200), "capabilities", `["embedding"]`)
	node.call(t, "POST", "/api/show", `{"model": "org/other"}`, 404)
	node.call(t, "POST", "/api/show", `{}`, 400)
	wantJSON(t, node.call(t, "GET", "/api/ps", "", 200), "models", "[]")
	node.call(t, "HEAD", "/", "", 200)
}

func TestOllamaPulls(t *testing.T) {
	node := answering()
	node.config.Pull = func(_ context.Context, model cluster.ModelID, progress func(cluster.Download)) error {
		if model != "org/model" {
			return &cluster.StatusError{Code: cluster.NotFound, Reason: "no such model"}
		}
		progress(cluster.Download{Done: 1, Total: 10})
		return nil
	}
	got := lines(node.call(t, "POST", "/api/pull", `{"model": "hf.co/org/model:latest"}`, 200))
	wantJSON(t, got[len(got)-2], "completed", "10", "total", "10")
	wantJSON(t, got[len(got)-1], "", `{"status": "success"}`)
	wantJSON(t, node.call(t, "POST", "/api/pull", `{"model": "org/other", "stream": false}`, 404), "error", `"no such model"`)
}
