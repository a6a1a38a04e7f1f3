package models

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"exo/core/cluster"
	"exo/storage/models/internal/layout"
	"exo/storage/models/internal/modeltest"
)

const poolingFile = "1_Pooling/config.json"

func tinyEncoder() map[string]string {
	files := modeltest.With(modeltest.TinyModel(), layout.ConfigFile, `{"model_type": "xlm-roberta", "architectures": ["XLMRobertaModel"],
		"num_hidden_layers": 2, "hidden_size": 8, "num_attention_heads": 2, "max_position_embeddings": 514}`)
	files[modulesFile] = `[{"type": "sentence_transformers.models.Pooling", "path": "1_Pooling"}]`
	return modeltest.With(files, poolingFile, `{"pooling_mode_cls_token": true}`)
}

func TestAnEncoderComesWithItsPoolingAndIsNeverSplit(t *testing.T) {
	for settings, context := range map[string]int{`{"max_seq_length": 128}`: 128, `{"max_seq_length": null}`: 512} {
		store := storeOn(t, modeltest.NewHub(t, modeltest.With(tinyEncoder(), sentenceFile, settings), nil), Config{})
		card, err := store.Card(t.Context(), modeltest.TinyID)
		modeltest.Must(t, err)
		if card.Kind != cluster.EmbeddingModel || card.ContextLength != context || card.KVWidth != 0 || card.Cuts != nil || card.Dimensions != nil {
			t.Errorf("%s gave %+v", settings, card)
		}
		local, err := store.Fetch(t.Context(), card, nil)
		modeltest.Must(t, err)
		if _, err := os.Stat(filepath.Join(local.Dir, poolingFile)); err != nil || local.Card.Kind != cluster.EmbeddingModel {
			t.Errorf("fetched %+v: %v", local, err)
		}
	}
}

func TestAnEncoderThatExoWouldGetWrongIsRefused(t *testing.T) {
	for complaint, files := range map[string]map[string]string{
		"Dense":          modeltest.With(tinyEncoder(), modulesFile, `[{"type": "sentence_transformers.models.Dense"}]`),
		"Classification": modeltest.With(modeltest.TinyModel(), layout.ConfigFile, `{"model_type": "bert", "architectures": ["BertForSequenceClassification"]}`),
	} {
		_, err := storeOn(t, modeltest.NewHub(t, files, nil), Config{}).Card(t.Context(), modeltest.TinyID)
		if err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("wanted an error that names %s, got %v", complaint, err)
		}
	}
}
