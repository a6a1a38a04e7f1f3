package http

import (
	"context"
	"strings"
	"testing"

	"exo/core/cluster"
	"exo/core/inference"
)

func holdingGGUF() *fakeNode {
	quantized := cluster.Card{Model: "org/m-GGUF:Q4_K_M", Format: cluster.GGUF, Family: "qwen3moe", Quantization: "Q4_K_M", Bytes: 1, Layers: 1}
	ollamas := quantized
	ollamas.Model, ollamas.Sampling = "tiny:latest", &inference.Sampling{Temperature: new(0.3), TopK: new(7)}
	node, twinned := withCatalog(answering().holding(quantized, ollamas)), listed
	twinned.GGUF = "org/m-GGUF"
	node.config.Catalog.BuiltIn = cluster.Catalog{twinned}
	return node
}

func TestGGUFModelsAnswerToTheirNamesWithTheirDefaults(t *testing.T) {
	for name, want := range map[string]struct {
		model cluster.ModelID
		topK  int
	}{
		"hf.co/org/m-gguf:q4_k_m": {"org/m-GGUF:Q4_K_M", 20}, "org/m-GGUF": {"org/m-GGUF:Q4_K_M", 20}, "the-model": {"org/m-GGUF:Q4_K_M", 20},
		"tiny": {"tiny:latest", 7},
	} {
		node := holdingGGUF()
		node.call(t, "POST", "/v1/chat/completions", `{"model": "`+name+`", "temperature": 1, "messages": [{"role": "user", "content": "Hi"}]}`, 200)
		if s := node.prompt().Sampling; node.requests[0].Model != want.model || *s.TopK != want.topK || *s.Temperature != 1 {
			t.Errorf("%s became %+v", name, node.requests[0])
		}
		wantJSON(t, node.call(t, "GET", "/models/resolve?model="+name, "", 200), "id", `"`+string(want.model)+`"`)
	}
	holdingGGUF().call(t, "GET", "/models/resolve", "", 422)
}

func TestListsNameTheFormat(t *testing.T) {
	node := holdingGGUF()
	wantJSON(t, node.call(t, "GET", "/api/tags", "", 200), "models.1.name", `"tiny:latest"`, "models.1.details.format", `"gguf"`)
	wantJSON(t, node.call(t, "POST", "/api/show", `{"model": "tiny"}`, 200), "details.family", `"qwen3moe"`, "details.quantization_level", `"Q4_K_M"`)
	wantJSON(t, node.call(t, "GET", "/models", "", 200),
		"data.0.format", `"gguf"`, "data.0.base_model", `"The Model"`, "data.0.hugging_face_id", `"org/m-GGUF"`, "data.0.quantization", `"Q4_K_M"`,
		"data.1.format", `"safetensors"`, "data.1.gguf", `"org/m-GGUF"`)
}

func TestADeletionTakesATagInAnyCaseAndGuessesNone(t *testing.T) {
	node := holdingGGUF()
	for name, want := range map[string]cluster.ModelID{"org/m-gguf:q4_k_m": "org/m-GGUF:Q4_K_M", "org/m-GGUF": "org/m-GGUF"} {
		var got cluster.ModelID
		node.config.NodeCommand = func(_ context.Context, _ cluster.NodeID, command cluster.NodeCommand) error {
			got = command.Card.Model
			return nil
		}
		if node.call(t, "DELETE", "/download/a/"+name, "", 200); got != want {
			t.Errorf("%s deletes %s", name, got)
		}
	}
}

func TestTheDashboardOffersATwinUntilTheClusterHasIt(t *testing.T) {
	const offer = `data-model="org/m-GGUF"`
	node := holdingGGUF()
	if page := markup(t, node, "/ui/models?q=gguf"); strings.Contains(page, offer) || !strings.Contains(page, "GGUF <b>Q4_K_M</b>") {
		t.Errorf("with the twin, the page is %s", page)
	}
	if page := markup(t, node.holding(), "/ui/models?q=gguf"); !strings.Contains(page, offer) {
		t.Errorf("without the twin, the page is %s", page)
	}
	node.config.Catalog.Search = func(context.Context, string, int) ([]HubModel, error) { return nil, nil }
	if page := markup(t, node, "/ui/hub?show=hub&q=https://huggingface.co/a/b/blob/main/b-Q8_0.gguf"); !strings.Contains(page, `data-model="a/b:b-Q8_0"`) {
		t.Errorf("a pasted address gives %s", page)
	}
}
