package models

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	"exo/core/cluster"
	"exo/storage/models/internal/layout"
	"exo/storage/models/internal/manifest"
	"exo/storage/models/internal/modeltest"
)

func TestHubAndFolderGiveTheSameCard(t *testing.T) {
	files := modeltest.TinyModel()
	hub := modeltest.NewHub(t, files, nil)
	want := cluster.Card{
		Model: modeltest.TinyID, Revision: modeltest.FirstCommit, Family: "llama", Quantization: "bf16", DType: cluster.BFloat16,
		Bytes: int64(len(files[modeltest.WeightsFile])), EdgeBytes: 1200, LookupBytes: 1000, KVWidth: 64, PlainKVWidth: 64, Layers: 2, HiddenSize: 64,
		KVHeads: 2, ContextLength: 512, Cuts: []int{1},
		Dimensions: []cluster.Dimension{{Name: "attention heads", Size: 4, Group: 1, Rule: cluster.Evenly}, {Name: "KV heads", Size: 2, Group: 1, Rule: cluster.Repeated}},
	}
	if got, err := storeOn(t, hub, Config{}).Card(t.Context(), modeltest.TinyID); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("from the hub: %+v, %v", got, err)
	}

	requests := hub.Count("")
	files = modeltest.With(modeltest.TinyModel(), layout.ConfigFile, "\ufeff"+strings.ReplaceAll(modeltest.TinyConfig, "\n", "\r\n"))
	store := storeOn(t, hub, Config{ReadOnlyDirs: []string{modeltest.RootWith(t, files)}})
	want.Revision, want.Stamp = "", modeltest.TinyStamp
	if got, err := store.Card(t.Context(), modeltest.TinyID); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("from a folder: %+v, %v", got, err)
	}
	if local, err := store.Fetch(t.Context(), want, nil); err != nil || !local.ReadOnly {
		t.Errorf("fetched %+v, %v", local, err)
	}
	if hub.Count("") != requests {
		t.Error("the hub was asked about a local model")
	}
}

func TestAShardedCardCountsEveryLayerAndReadsEachHeaderOnce(t *testing.T) {
	files := map[string]string{
		layout.ConfigFile: `{"num_hidden_layers": 3, "hidden_size": 8, "num_experts": 4, "num_experts_per_tok": 1}`, "tokenizer.json": "{}",
	}
	index := map[string]string{}
	for i, tensors := range []map[string]int64{
		{"model.embed_tokens.weight": 100, "model.layers.0.mlp.w": 1000},
		{"model.layers.1.mlp.switch_mlp.w": 8000},
		{"model.layers.2.mlp.switch_mlp.w": 4000},
	} {
		name := fmt.Sprintf("model-%05d-of-00003.safetensors", i+1)
		files[name] = modeltest.Safetensors(tensors)
		for tensor := range tensors {
			index[tensor] = name
		}
	}
	text, _ := json.Marshal(map[string]any{"weight_map": index})
	hub := modeltest.NewHub(t, modeltest.With(files, layout.IndexFile, string(text)), nil)
	store := storeOn(t, hub, Config{})
	wantTrue := func(card cluster.Card) {
		t.Helper()
		if !reflect.DeepEqual(card.LayerBytes, []int64{1000, 8000, 4000}) || card.UnreadBytes != 9000 {
			t.Errorf("got %+v", card)
		}
	}
	card, err := store.Card(t.Context(), modeltest.TinyID)
	modeltest.Must(t, err)
	wantTrue(card)

	transfer, err := store.Open(t.Context(), card, nil, Source{Hub: true})
	modeltest.Must(t, err)
	modeltest.Must(t, errors.Join(copyAll(t, transfer, Source{Hub: true}, cluster.Share{}), transfer.Close()))
	part, _ := store.Scan().PartialModel(modeltest.TinyID)
	if wantTrue(part.Card); hub.Count("-of-00003") != 2*3 {
		t.Errorf("requests: %v", hub.Requests())
	}
}

func TestOfflineMakesNoRequest(t *testing.T) {
	hub := modeltest.NewHub(t, modeltest.TinyModel(), nil)
	_, err := storeOn(t, hub, Config{Offline: true}).Card(t.Context(), modeltest.TinyID)
	modeltest.WantError(t, err, "offline")
	for _, config := range []Config{{Offline: true}, {NoDownloads: true}} {
		_, err = storeOn(t, hub, config).Fetch(t.Context(), cluster.Card{Model: modeltest.TinyID}, nil)
		modeltest.WantError(t, err, "may not download")
	}
	if hub.Count("") > 0 {
		t.Errorf("requests: %v", hub.Requests())
	}
}

func TestManifestFormat1StaysReadable(t *testing.T) {
	fixture, err := os.ReadFile("testdata/manifest-v1.json")
	modeltest.Must(t, err)
	models := New(Config{DefaultDir: modeltest.RootWith(t, modeltest.With(modeltest.TinyModel(), manifest.Name, string(fixture)))}).Scan().Models
	if len(models) != 1 || models[0].Card.Revision != modeltest.FirstCommit {
		t.Errorf("found %+v", models)
	}
}
