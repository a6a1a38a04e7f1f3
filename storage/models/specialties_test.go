package models

import (
	"maps"
	"os"
	"path/filepath"
	"testing"

	"exo/core/cluster"
	"exo/storage/models/internal/layout"
	"exo/storage/models/internal/modeltest"
)

func tinyWith(config string, more map[string]string) map[string]string {
	files := modeltest.With(modeltest.TinyModel(), layout.ConfigFile,
		`{"num_hidden_layers": 2, "hidden_size": 8, "num_attention_heads": 2, "max_position_embeddings": 32768, `+config+`}`)
	maps.Copy(files, more)
	return files
}

func TestEachSpecialtyIsFetchedWithTheFilesThatItNeeds(t *testing.T) {
	weights := modeltest.Safetensors(map[string]int64{"linear.weight": 64})
	const qwen = `"model_type": "qwen3", "architectures": ["Qwen3ForCausalLM"]`
	for name, model := range map[string]struct {
		files   map[string]string
		kind    cluster.Kind
		context int
	}{
		"a chat model":  {tinyWith(qwen, nil), cluster.TextModel, 32768},
		"a backbone":    {tinyWith(`"model_type": "qwen3", "architectures": ["Qwen3Model"]`, nil), cluster.EmbeddingModel, 8192},
		"a classifier":  {tinyWith(`"model_type": "bert", "architectures": ["BertForSequenceClassification"], "id2label": {"0": "x"}`, nil), cluster.Reranker, 8192},
		"yes or no":     {tinyWith(qwen, map[string]string{modulesFile: `[{"type": "st.LogitScore"}]`, "1_LogitScore/config.json": "{}"}), cluster.Reranker, 8192},
		"a Whisper":     {tinyWith(`"model_type": "whisper", "encoder_layers": 2, "decoder_layers": 1, "d_model": 8, "max_target_positions": 448`, nil), cluster.SpeechModel, 448},
		"MLX's Whisper": {map[string]string{layout.ConfigFile: `{"model_type": "whisper", "n_audio_layer": 2, "n_text_ctx": 448}`, layout.WhisperWeights: weights}, cluster.SpeechModel, 448},
		"Dense modules": {tinyWith(`"model_type": "gemma3_text", "architectures": ["Gemma3TextModel"]`, map[string]string{
			modulesFile: `[{"type": "st.Pooling"}, {"type": "st.Dense", "path": "2_Dense"}]`, "2_Dense/config.json": "{}", "2_Dense/model.safetensors": weights,
		}), cluster.EmbeddingModel, 8192},
	} {
		t.Run(name, func(t *testing.T) {
			store := storeOn(t, modeltest.NewHub(t, model.files, nil), Config{})
			card, err := store.Card(t.Context(), modeltest.TinyID)
			modeltest.Must(t, err)
			local, err := store.Fetch(t.Context(), card, nil)
			modeltest.Must(t, err)
			if card.Kind != model.kind || local.Card.Kind != model.kind || card.ContextLength != model.context || model.kind.Whole() != (card.Cuts == nil) {
				t.Errorf("got %+v, and on disk %+v", card, local.Card)
			}
			for path := range model.files {
				if _, err := os.Stat(filepath.Join(local.Dir, path)); err != nil && modeltest.TinyModel()[path] == "" {
					t.Error(err)
				}
			}
			modeltest.Must(t, os.Remove(filepath.Join(local.Dir, ".exo-manifest.json")))
			if found := store.Scan().Models; len(found) != 1 || found[0].Card.Kind != model.kind {
				t.Errorf("as a plain folder, it is %+v", found)
			}
		})
	}
}
