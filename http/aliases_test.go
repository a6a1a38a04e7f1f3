package http

import (
	"context"
	"testing"

	"exo/core/cluster"
	"exo/core/inference"
)

var terse = cluster.AliasSpec{
	Model: "org/model", System: "Be terse.", MaxTokens: 50, Stop: []string{"END"}, Context: 2000,
	Sampling: inference.Sampling{Temperature: new(0.2), TopK: new(5)},
}

// withAlias returns a node on which gpt-4o stands for [terse].
func withAlias() *fakeNode {
	node := answering().holding(cluster.Card{Model: "org/model", Family: "llama", ContextLength: 8192, Sampling: &inference.Sampling{TopP: new(0.9), TopK: new(40)}})
	node.view.State.Aliases = []cluster.Alias{{Name: "gone"}, {Name: "gpt-4o", Spec: &terse}, {Name: "orphan", Spec: &cluster.AliasSpec{Model: "org/absent"}}}
	return node
}

func TestAnAliasFillsInWhatARequestLeavesUnsetInEveryDialect(t *testing.T) {
	const hi = `"messages": [{"role": "user", "content": "Hi"}]`
	system, user := inference.ChatMessage{Role: "system", Content: "Be terse."}, inference.ChatMessage{Role: "user", Content: "Hi"}
	node := withAlias()
	for path, fields := range map[string]string{
		"/v1/chat/completions": hi, "/v1/responses": `"input": "Hi"`, "/v1/messages": hi + `, "max_tokens": 50`, "/api/chat": hi, "/api/generate": `"prompt": "Hi"`,
	} {
		wantJSON(t, node.call(t, "POST", path, `{"model": "GPT-4o:latest", "stream": false, `+fields+`}`, 200), "model", `"GPT-4o:latest"`)
		p := node.prompt()
		wantEqual(t, node.requests[len(node.requests)-1].Model, "org/model")
		wantEqual(t, []any{p.Messages, p.MaxTokens, p.Stop, p.ContextLimit}, []any{[]inference.ChatMessage{system, user}, 50, terse.Stop, 2000})
		wantEqual(t, p.Sampling, inference.Sampling{Temperature: new(0.2), TopK: new(5), TopP: new(0.9)})
	}

	node.call(t, "POST", "/api/generate", `{"model": "gpt-4o", "prompt": "Hi", "system": "Rhyme.",
		"options": {"temperature": 0, "num_predict": 99, "stop": ["x"], "num_ctx": 4000}}`, 200)
	p := node.prompt()
	wantEqual(t, []any{len(p.Messages), p.Messages[0].Content, *p.Sampling.Temperature, p.MaxTokens, p.Stop, p.ContextLimit}, []any{2, "Rhyme.", 0.0, 99, []string{"x"}, 4000})

	node.call(t, "POST", "/v1/chat/completions", `{"model": "gpt-4o", "verbosity": "high", "n": 2, `+hi+`}`, 200)
	wantEqual(t, []any{len(node.prompt().Messages), node.prompt().Messages[0]}, []any{3, system})
	node.call(t, "POST", "/v1/completions", `{"model": "gpt-4o", "prompt": "1, 2,"}`, 200)
	wantEqual(t, []any{len(node.prompt().Messages), node.prompt().MaxTokens}, []any{0, 50})
}

func TestAliasesAreListedAndShown(t *testing.T) {
	node := withAlias()
	node.results = []cluster.QueryResult{{Template: "{{ messages }}"}}
	wantJSON(t, node.call(t, "GET", "/v1/models", "", 200), "data.1.alias_of", `"org/model"`, "data.1.context_length", "2000", "last_id", `"gpt-4o"`)
	wantJSON(t, node.call(t, "GET", "/v1/models/gpt-4o", "", 200), "id", `"gpt-4o"`)
	wantJSON(t, node.call(t, "GET", "/v1/models/orphan", "", 404), "error.message",
		`"no node has the model \"org/absent\", which the alias \"orphan\" stands for. These are here: org/model, gpt-4o. To fetch it, run: exo pull org/absent"`)
	wantJSON(t, node.call(t, "GET", "/api/tags", "", 200), "models.1.name", `"gpt-4o:latest"`, "models.1.details.parent_model", `"org/model"`)
	wantJSON(t, node.call(t, "POST", "/api/show", `{"model": "gpt-4o"}`, 200), "template", `"{{ messages }}"`, "system", `"Be terse."`,
		"modelfile", `"FROM org/model\nSYSTEM \"\"\"Be terse.\"\"\"\nPARAMETER num_ctx 2000\nPARAMETER num_predict 50\nPARAMETER temperature 0.2\n`+
			`PARAMETER top_p 0.9\nPARAMETER top_k 5\nPARAMETER stop \"END\"\n"`)
	wantJSON(t, node.call(t, "GET", "/models/show?model=gpt-4o", "", 200), "name", `"gpt-4o"`, "context_limit", "2000", "top_p", "0.9", "template", `"{{ messages }}"`)
	wantJSON(t, node.call(t, "GET", "/models/show?model=org/model", "", 200), "name", `""`, "context_limit", "8192")
	wantJSON(t, node.call(t, "GET", "/v1/aliases", "", 200), "0.max_tokens", "50", "1", `{"name": "orphan", "model": "org/absent"}`)
}

func TestAnAliasIsMadeFromAModelOrFromAnother(t *testing.T) {
	warmer := terse
	warmer.Sampling.Temperature = new(1.0)
	for _, test := range []struct {
		method, path, body string
		want               *cluster.AliasSpec
	}{
		{"POST", "/v1/aliases", `{"name": "a/b", "model": "ORG/model", "context_length": 9}`, &cluster.AliasSpec{Model: "org/model", Context: 9}},
		{"POST", "/v1/aliases", `{"name": "a/b", "model": "gpt-4o", "temperature": 1}`, &warmer},
		{"POST", "/api/create", `{"model": "a/b", "from": "gpt-4o", "parameters": {"temperature": 1, "num_gpu": 2}, "license": "MIT"}`, &warmer},
		{"POST", "/api/copy", `{"source": "gpt-4o", "destination": "a/b"}`, &terse},
		{"DELETE", "/v1/aliases/a/b", "", nil},
	} {
		node := withAlias()
		node.call(t, test.method, test.path, test.body, 200)
		wantEqual(t, *node.commands[0].Alias, cluster.Alias{Name: "a/b", Spec: test.want})
	}
}

func TestABadAliasIsRefusedByItsField(t *testing.T) {
	node := withAlias()
	for fields, field := range map[string]string{
		`"name": "a b"`: "name", `"model": ""`: "model", `"top_p": 2`: "top_p", `"max_tokens": 0`: "max_tokens", `"context_length": -1`: "context_length", `"stop": [""]`: "stop[0]",
	} {
		wantJSON(t, node.call(t, "POST", "/v1/aliases", `{"name": "a", "model": "org/model", `+fields+`}`, 422), "detail.0.loc.1", `"`+field+`"`)
	}
	node.call(t, "POST", "/v1/aliases", `{"name": "a", "model": "org/typo"}`, 400)
	for fields, message := range map[string]string{
		`"template": "{{ .Prompt }}"`:        "template: is not supported",
		`"files": {"a.gguf": "sha256:0"}`:    "files: is not supported",
		`"parameters": {"seed": 1}`:          "parameters.seed: is not supported: give it in each request",
		`"parameters": {"temperature": 100}`: "parameters.temperature: must be from 0 to 2, not 100",
	} {
		wantJSON(t, node.call(t, "POST", "/api/create", `{"model": "a", "from": "org/model", `+fields+`}`, 400), "error", `"`+message+`"`)
	}
	node.call(t, "POST", "/api/copy", `{"source": "org/typo", "destination": "a"}`, 404)
	node.call(t, "POST", "/api/copy", `{"source": "org/model"}`, 400)
	wantEqual(t, len(node.commands), 0)
}

func TestOllamaDeletesAnAliasOrElseTheOneModelThatItNames(t *testing.T) {
	node, deleted := withAlias(), []cluster.ModelID{}
	node.config.NodeCommand = func(_ context.Context, _ cluster.NodeID, command cluster.NodeCommand) error {
		deleted = append(deleted, command.Card.Model)
		return nil
	}
	node.call(t, "DELETE", "/api/delete", `{"model": "gpt-4o"}`, 200)
	wantEqual(t, *node.commands[0].Alias, cluster.Alias{Name: "gpt-4o"})
	node.call(t, "DELETE", "/api/delete", `{"model": "gone"}`, 404)

	node.holding(cluster.Card{Model: "org/twins:Q4_0"}, cluster.Card{Model: "org/twins:Q8_0"}, cluster.Card{Model: "org/theirs"})
	node.view.Nodes[0].Status.Inventory.Models[2].ReadOnly = true
	node.call(t, "DELETE", "/api/delete", `{"model": "org/twins"}`, 400)
	node.call(t, "DELETE", "/api/delete", `{"model": "org/theirs"}`, 409)
	node.call(t, "DELETE", "/api/delete", `{"name": "org/twins:q8_0"}`, 200)
	wantEqual(t, deleted, []cluster.ModelID{"org/twins:Q8_0"})
}

func TestAMissingBaseIsNamedWithoutItsAdapter(t *testing.T) {
	node := answering().holding(cluster.Card{Model: "org/pirate", Kind: cluster.LoRAAdapter})
	reply := node.call(t, "POST", "/api/copy", `{"source": "org/absent+org/pirate", "destination": "pirate"}`, 404)
	wantJSON(t, reply, "error", `"no node has the model \"org/absent\". These are here: org/pirate. To fetch it, run: exo pull org/absent"`)
}

func TestAnAdapterIsShownWithItsBase(t *testing.T) {
	node := answering().holding(cluster.Card{Model: "org/base"}, cluster.Card{Model: "org/pirate", Kind: cluster.LoRAAdapter, Base: "org/base"})
	for model, base := range map[string]string{"org/pirate": `"org/base"`, "org/base": `""`} {
		wantJSON(t, node.call(t, "GET", "/models/show?model="+model, "", 200), "base", base)
	}
}
