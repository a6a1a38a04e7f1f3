package inspect

import (
	"reflect"
	"testing"

	"exo/core/cluster"
	"exo/storage/models/internal/layout"
	"exo/storage/models/internal/manifest"
	"exo/storage/models/internal/modeltest"
)

func cardOfConfig(t *testing.T, config string) cluster.Card {
	t.Helper()
	parsed, err := parseConfig(Source{
		Files:  []manifest.File{{Path: layout.ConfigFile, Size: int64(len(config))}},
		ReadAt: func(string, int64, int64) ([]byte, error) { return []byte(config), nil },
	})
	modeltest.Must(t, err)
	return parsed.card("")
}

func TestConfigsOfOtherFamilies(t *testing.T) {
	for config, want := range map[string]cluster.Card{
		`{"model_type": "gemma3", "hidden_size": 8, "quantization": {"bits": 4}, "torch_dtype": "float16", "text_config":
			{"model_type": "gemma3_text", "hidden_size": 32, "num_hidden_layers": 3, "head_dim": 5, "num_attention_heads": 2, "torch_dtype": null}}`: {
			Family: "gemma3", Layers: 3, HiddenSize: 32, KVHeads: 2, KVWidth: 20, PlainKVWidth: 20, Quantization: "4bit", DType: cluster.Float16,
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
