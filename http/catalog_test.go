package http

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"exo/core/cluster"
	"exo/core/codec"
	"exo/core/inference"
)

var listed = cluster.CatalogEntry{
	Card:  cluster.Card{Model: card.Model, Bytes: 1, Layers: 1},
	Brand: "brand", BaseModel: "The Model", Tasks: []string{"TextGeneration"}, Capabilities: []string{"text", "code"},
	Sampling:    inference.Sampling{Temperature: new(0.6), TopK: new(20)},
	NonThinking: &inference.Sampling{Temperature: new(0.7)},
}

func withCatalog(node *fakeNode) *fakeNode {
	node.config.Catalog = Catalog{
		BuiltIn: cluster.Catalog{
			{Card: cluster.Card{Model: "org/a-diffuser"}, Tasks: []string{"TextToImage"}},
			{Card: cluster.Card{Model: "org/b-novel", Family: "novel", Bytes: 1, Layers: 1}},
			{Card: cluster.Card{Model: "org/c-remote", Bytes: 1 << 20, Layers: 2}},
			listed,
		},
		Loadable: func(l cluster.CatalogEntry) error {
			if l.Card.Family == "novel" {
				return errors.New("too new")
			}
			return nil
		},
		Proven: func(c cluster.Card) cluster.Card { return c },
	}
	return node
}

func TestCatalogIsListedAndLabelsWhatCanAnswer(t *testing.T) {
	node := withCatalog(twoNodes())
	wantJSON(t, node.call(t, "GET", "/models", "", 200), "first_id", `"org/b-novel"`,
		"data.0.loadable", "false", "data.0.description", `"too new"`, "data.1.loadable", "true", "data.1.is_custom", "false")
	for _, path := range []string{"/v1/models", "/models?status=downloaded"} {
		wantJSON(t, node.call(t, "GET", path, "", 200), "first_id", `"org/model"`, "last_id", `"org/model"`,
			"data.0.base_model", `"The Model"`, "data.0.family", `"brand"`, "data.0.storage_size_megabytes", "3")
	}
	node.config.Catalog.ImageModels = true
	wantJSON(t, node.call(t, "GET", "/models", "", 200), "first_id", `"org/a-diffuser"`)
}

func TestCardsInsideInstancesHaveTheCatalogsLabels(t *testing.T) {
	node := withCatalog(twoNodes())
	for _, path := range []string{"/state/instances", "/state/downloads", "/instance/await?model_id=org/model"} {
		if reply := node.call(t, "GET", path, "", 200); !strings.Contains(reply, `"The Model"`) {
			t.Errorf("%s gave %s", path, reply)
		}
	}
}

func TestOnlyPreviewsFallBackOnTheCatalog(t *testing.T) {
	node := withCatalog(twoNodes())
	wantJSON(t, node.call(t, "GET", "/instance/previews?model_id=org/c-remote", "", 200), "previews.0.model_id", `"org/c-remote"`)
	node.call(t, "GET", "/instance/previews?model_id=org/b-novel", "", 400)
	node.call(t, "POST", "/place_instance", `{"model_id": "org/c-remote"}`, 400)
}

func TestCustomCardsAreAddedShownAndRemoved(t *testing.T) {
	node := withCatalog(twoNodes())
	wantJSON(t, node.call(t, "POST", "/models/add", `{"model_id": "org/model"}`, 200), "is_custom", "true", "context_length", "8192")
	node.view.State.CustomCards = []cluster.CustomCard{{Model: "org/gone"}, {Model: card.Model, Entry: &node.commands[0].AddCard.Entry}}
	state := node.call(t, "GET", "/state", "", 200)
	wantKeys(t, state, "customModelCards", "org/model")
	wantJSON(t, state, "customModelCards.org/model.nLayers", "30", "customModelCards.org/model.samplingDefaults.nonThinking.temperature", "0.7")

	node.call(t, "POST", "/models/add", `{"model_id": "org/absent"}`, 400)
	node.call(t, "POST", "/models/add", `{}`, 422)
	node.call(t, "DELETE", "/models/custom/org/model", "", 200)
	if len(node.commands) != 2 || node.commands[1].RemoveCard != card.Model {
		t.Errorf("the node got %+v", node.commands)
	}
	node.err = &cluster.StatusError{Code: cluster.NotFound, Reason: "no such card"}
	node.call(t, "DELETE", "/models/custom/org%2Fmodel", "", 404)
	node.err = &cluster.StatusError{Code: cluster.TimedOut, Reason: "unconfirmed"}
	node.call(t, "POST", "/models/add", `{"model_id": "org/model"}`, 504)
}

func TestSearch(t *testing.T) {
	node := withCatalog(twoNodes())
	node.config.Catalog.Search = func(_ context.Context, query string, limit int) ([]HubModel, error) {
		if query == "" {
			return nil, errors.New("offline")
		}
		return []HubModel{{ID: "org/" + query, Likes: int64(limit), LastModified: time.Unix(0, 0).UTC()}}, nil
	}
	wantJSON(t, node.call(t, "GET", "/models/search?query=x", "", 200),
		"0.id", `"org/x"`, "0.likes", "20", "0.tags", "[]", "0.last_modified", `"1970-01-01T00:00:00Z"`)
	node.call(t, "GET", "/models/search?query=x&limit=0", "", 422)
	node.call(t, "GET", "/models/search", "", 503)
}

func TestSamplingDefaultsFillWhatARequestLeavesUnset(t *testing.T) {
	for _, test := range []struct {
		path, fields string
		want         inference.Sampling
	}{
		{"/v1/chat/completions", ``, listed.Sampling},
		{"/v1/messages", `"max_tokens": 9,`, *listed.NonThinking},
		{"/v1/chat/completions", `"temperature": 0,`, inference.Sampling{Temperature: new(0.0), TopK: new(20)}},
		{"/v1/chat/completions", `"enable_thinking": true,`, listed.Sampling},
		{"/api/chat", `"think": false,`, *listed.NonThinking},
	} {
		node := withCatalog(answering())
		node.call(t, "POST", test.path, `{`+test.fields+`"model": "org/model", "messages": [{"role": "user", "content": "Hi"}]}`, 200)
		if got := node.requests[0].Prompt.Sampling; !codec.Equal(got, test.want) {
			t.Errorf("%s %s: got %+v", test.path, test.fields, got)
		}
	}
}
