package models

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"unicode/utf16"

	"exo/core/cluster"
)

func TestHubAndFolderGiveTheSameCard(t *testing.T) {
	files := tinyModel()
	hub := newMockHub(t, files, nil)
	want := cluster.Card{
		Model: tinyID, Revision: firstCommit, Family: "llama", Quantization: "bf16", DType: cluster.BFloat16,
		Bytes: int64(len(files[weightsFile])), EdgeBytes: 1200, LookupBytes: 1000, KVWidth: 64, Layers: 2, HiddenSize: 64,
		KVHeads: 2, ContextLength: 512, Cuts: []int{1},
		Dimensions: []cluster.Dimension{{Name: "attention heads", Size: 4, Group: 1, Rule: cluster.Evenly}, {Name: "KV heads", Size: 2, Group: 1, Rule: cluster.Repeated}},
	}
	if got, err := hub.store(t, Config{}).Card(t.Context(), tinyID); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("from the hub: %+v, %v", got, err)
	}

	requests := hub.count("")
	files = with(tinyModel(), configFile, "\ufeff"+strings.ReplaceAll(tinyConfig, "\n", "\r\n"))
	store := hub.store(t, Config{ReadOnlyDirs: []string{rootWith(t, files)}})
	want.Revision, want.Stamp = "", tinyStamp
	if got, err := store.Card(t.Context(), tinyID); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("from a folder: %+v, %v", got, err)
	}
	if local, err := store.Fetch(t.Context(), want, nil); err != nil || !local.ReadOnly {
		t.Errorf("fetched %+v, %v", local, err)
	}
	if hub.count("") != requests {
		t.Error("the hub was asked about a local model")
	}
}

func TestFilesInUTF16ReadLikeCleanOnes(t *testing.T) {
	cardOf := func(files map[string]string) cluster.Card {
		card, err := New(Config{ReadOnlyDirs: []string{rootWith(t, files)}, Offline: true}).Card(t.Context(), tinyID)
		must(t, err)
		return card
	}
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		files := shardedModel()
		for _, name := range []string{configFile, indexFile} {
			data, err := binary.Append(nil, order, utf16.Encode([]rune("\ufeff"+files[name])))
			must(t, err)
			files[name] = string(data)
		}
		if got, want := cardOf(files), cardOf(shardedModel()); !reflect.DeepEqual(got, want) {
			t.Errorf("%v: got %+v, want %+v", order, got, want)
		}
	}
}

func TestAShardedCardCountsEveryLayerAndReadsEachHeaderOnce(t *testing.T) {
	files := map[string]string{
		configFile: `{"num_hidden_layers": 3, "hidden_size": 8, "num_experts": 4, "num_experts_per_tok": 1}`, "tokenizer.json": "{}",
	}
	index := map[string]string{}
	for i, tensors := range []map[string]int64{
		{"model.embed_tokens.weight": 100, "model.layers.0.mlp.w": 1000},
		{"model.layers.1.mlp.switch_mlp.w": 8000},
		{"model.layers.2.mlp.switch_mlp.w": 4000},
	} {
		name := fmt.Sprintf("model-%05d-of-00003.safetensors", i+1)
		files[name] = safetensors(tensors)
		for tensor := range tensors {
			index[tensor] = name
		}
	}
	text, _ := json.Marshal(map[string]any{"weight_map": index})
	hub := newMockHub(t, with(files, indexFile, string(text)), nil)
	store := hub.store(t, Config{})
	wantTrue := func(card cluster.Card) {
		t.Helper()
		if !reflect.DeepEqual(card.LayerBytes, []int64{1000, 8000, 4000}) || card.UnreadBytes != 9000 {
			t.Errorf("got %+v", card)
		}
	}
	card, err := store.Card(t.Context(), tinyID)
	must(t, err)
	wantTrue(card)

	transfer, err := store.Open(t.Context(), card, nil, Source{Hub: true})
	must(t, err)
	must(t, errors.Join(copyAll(t, transfer, Source{Hub: true}, cluster.Share{}), transfer.Close()))
	part, _ := store.Scan().PartialModel(tinyID)
	if wantTrue(part.Card); hub.count("-of-00003") != 2*3 {
		t.Errorf("requests: %v", hub.requests)
	}
}

func TestTheHeaderCacheIsBounded(t *testing.T) {
	var cache headerCache
	header := make([]byte, cachedHeaderBytes/2)
	for _, commit := range []string{"1", "2", "2", "3"} {
		cache.put(headerKey{commit: commit}, header)
	}
	if _, kept := cache.get(headerKey{commit: "1"}); kept || len(cache.headers) != 2 {
		t.Errorf("it holds %v", cache.order)
	}
}

func cardOfConfig(t *testing.T, config string) cluster.Card {
	t.Helper()
	parsed, err := readConfig(source{
		files:  []file{{Path: configFile, Size: int64(len(config))}},
		readAt: func(string, int64, int64) ([]byte, error) { return []byte(config), nil },
	})
	must(t, err)
	return parsed.card("")
}

func TestConfigsOfOtherFamilies(t *testing.T) {
	for config, want := range map[string]cluster.Card{
		`{"model_type": "gemma3", "hidden_size": 8, "quantization": {"bits": 4}, "torch_dtype": "float16", "text_config":
			{"model_type": "gemma3_text", "hidden_size": 32, "num_hidden_layers": 3, "head_dim": 5, "num_attention_heads": 2, "torch_dtype": null}}`: {
			Family: "gemma3", Layers: 3, HiddenSize: 32, KVHeads: 2, KVWidth: 20, Quantization: "4bit", DType: cluster.Float16,
		},
		`{"n_layer": 6, "n_embd": 768, "n_head": 12, "n_positions": 1024}`: {
			Layers: 6, HiddenSize: 768, KVHeads: 12, KVWidth: 1536, ContextLength: 1024,
		},
		`{"num_layers": 2, "hidden_size": 8, "kv_lora_rank": 512, "qk_rope_head_dim": 64, "quantization": {"bits": 4, "mode": "mxfp4"}}`: {
			Layers: 2, HiddenSize: 8, KVWidth: 576, Quantization: "mxfp4",
		},
		`{"n_layers": 2, "d_model": 8, "time_step_limit": [0.0, Infinity]}`: {Layers: 2, HiddenSize: 8},
	} {
		got := cardOfConfig(t, config)
		if got.Cuts, got.Dimensions = nil, nil; !reflect.DeepEqual(got, want) {
			t.Errorf("%s\ngave %+v", config, got)
		}
	}
}

func refusing(code int, errorCode string) interceptor {
	return func(w http.ResponseWriter, _ *http.Request) bool {
		w.Header().Set("X-Error-Code", errorCode)
		w.WriteHeader(code)
		return true
	}
}

func TestErrorsNameTheirCause(t *testing.T) {
	for text, hub := range map[string]*mockHub{
		"was not found":      newMockHub(t, nil, refusing(404, "RepoNotFound")),
		"set HF_TOKEN":       newMockHub(t, nil, refusing(401, "")),
		"accept its terms":   newMockHub(t, nil, refusing(403, "GatedRepo")),
		"no safetensors":     newMockHub(t, without(tinyModel(), weightsFile), nil),
		"no config.json":     newMockHub(t, without(tinyModel(), configFile), nil),
		"not valid JSON":     newMockHub(t, with(tinyModel(), configFile, "{"), nil),
		"num_hidden_layers":  newMockHub(t, with(tinyModel(), configFile, `{"num_hidden_layers": "2"}`), nil),
		"not a decoder-only": newMockHub(t, with(tinyModel(), configFile, `{"architectures": ["BertModel"]}`), nil),
	} {
		_, err := hub.store(t, Config{}).Card(t.Context(), tinyID)
		wantError(t, err, text)
		if !errors.Is(err, ErrUnknownModel) {
			t.Errorf("%v is not the caller's fault", err)
		}
	}
}

func TestABrokenHubIsNotTheCallersFault(t *testing.T) {
	hub := newMockHub(t, nil, refusing(503, ""))
	_, err := hub.store(t, Config{}).Card(t.Context(), tinyID)
	wantError(t, err, "503")
	if errors.Is(err, ErrUnknownModel) || hub.count("") != metadataTries {
		t.Errorf("got %v after %d tries", err, hub.count(""))
	}
}

func TestACardIsNotMadeFromTheWrongRange(t *testing.T) {
	hub := newMockHub(t, tinyModel(), func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.HasSuffix(r.URL.Path, weightsFile) {
			return false
		}
		w.Header().Set("Content-Range", "bytes 100-199/200")
		w.WriteHeader(http.StatusPartialContent)
		_, _ = w.Write(make([]byte, 100))
		return true
	})
	if _, err := hub.store(t, Config{}).Card(t.Context(), tinyID); !errors.Is(err, errWrongRange) {
		t.Errorf("got %v", err)
	}
}

func TestOfflineMakesNoRequest(t *testing.T) {
	hub := newMockHub(t, tinyModel(), nil)
	_, err := hub.store(t, Config{Offline: true}).Card(t.Context(), tinyID)
	wantError(t, err, "offline")
	for _, config := range []Config{{Offline: true}, {NoDownloads: true}} {
		_, err = hub.store(t, config).Fetch(t.Context(), cluster.Card{Model: tinyID}, nil)
		wantError(t, err, "may not download")
	}
	if hub.count("") > 0 {
		t.Errorf("requests: %v", hub.requests)
	}
}

func TestIDsCannotLeaveARoot(t *testing.T) {
	for _, id := range []string{"", "..", "../x", "a/..", "/a", "a/", "a/b/c", `a\b`, "a--b", "a-/b", ".a/b", "a/b?c", "a/b\n"} {
		if err := CheckID(id); !errors.Is(err, ErrUnknownModel) {
			t.Errorf("%q: %v", id, err)
		}
	}
	for _, id := range []string{"gpt2", "a/b", "mlx-community/Qwen3.5-0.6B_4bit"} {
		must(t, CheckID(id))
	}
}

func TestWhichFoldersAreComplete(t *testing.T) {
	const lastShard = "model-00002-of-00002.safetensors"
	for name, c := range map[string]struct {
		files    map[string]string
		complete bool
	}{
		"sharded":            {shardedModel(), true},
		"no index":           {without(shardedModel(), indexFile), true},
		"stale index":        {with(tinyModel(), indexFile, shardedModel()[indexFile]), true},
		"stray partial":      {with(tinyModel(), "model.onnx.partial", ""), true},
		"unfinished":         {with(tinyModel(), "tokenizer_config.json.partial", ""), false},
		"no tokenizer":       {without(tinyModel(), "tokenizer.json"), false},
		"no shard":           {without(shardedModel(), lastShard), false},
		"no shard nor index": {without(shardedModel(), lastShard, indexFile), false},
		"short shard":        {with(shardedModel(), lastShard, shardedModel()[lastShard][:3000]), false},
		"newer manifest":     {with(tinyModel(), manifestFile, `{"format": 2, "files": 0}`), false},
	} {
		inventory := New(Config{DefaultDir: rootWith(t, c.files)}).Scan()
		if (len(inventory.Models) == 1) != c.complete || inventory.DiskTotal == 0 {
			t.Errorf("%s: %+v", name, inventory)
		}
	}
}

func TestScanPrefersReadOnlyCopiesAndNoticesChanges(t *testing.T) {
	writable, readOnly := rootWith(t, tinyModel()), rootWith(t, tinyModel())
	store := New(Config{DefaultDir: writable, Dirs: []string{readOnly}, ReadOnlyDirs: []string{readOnly}})
	if models := store.Scan().Models; len(models) != 1 || !models[0].ReadOnly {
		t.Errorf("found %+v", models)
	}
	must(t, os.Truncate(filepath.Join(readOnly, tinyFolder, weightsFile), 100))
	if models := store.Scan().Models; len(models) != 1 || models[0].Dir != filepath.Join(writable, tinyFolder) {
		t.Errorf("found %+v", models)
	}
}

func TestManifestFormat1StaysReadable(t *testing.T) {
	fixture, err := os.ReadFile("testdata/manifest-v1.json")
	must(t, err)
	models := New(Config{DefaultDir: rootWith(t, with(tinyModel(), manifestFile, string(fixture)))}).Scan().Models
	if len(models) != 1 || models[0].Card.Revision != firstCommit {
		t.Errorf("found %+v", models)
	}
}

func TestACardKnowsUnevenLayersAndIdleExperts(t *testing.T) {
	files := with(tinyModel(), configFile, `{"num_hidden_layers": 2, "hidden_size": 8, "num_experts": 4, "num_experts_per_tok": 1}`)
	files[weightsFile] = safetensors(map[string]int64{"model.layers.0.mlp.w": 1000, "model.layers.1.mlp.switch_mlp.w": 8000})
	card, err := New(Config{ReadOnlyDirs: []string{rootWith(t, files)}}).Card(t.Context(), tinyID)
	if err != nil || !reflect.DeepEqual(card.LayerBytes, []int64{1000, 8000}) || card.UnreadBytes != 6000 {
		t.Errorf("got %+v, %v", card, err)
	}
}
