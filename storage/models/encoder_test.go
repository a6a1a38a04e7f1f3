package models

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"exo/core/cluster"
)

const poolingFile = "1_Pooling/config.json"

func tinyEncoder() map[string]string {
	files := with(tinyModel(), configFile, `{"model_type": "xlm-roberta", "architectures": ["XLMRobertaModel"],
		"num_hidden_layers": 2, "hidden_size": 8, "num_attention_heads": 2, "max_position_embeddings": 514}`)
	files[modulesFile] = `[{"type": "sentence_transformers.models.Pooling", "path": "1_Pooling"}]`
	return with(files, poolingFile, `{"pooling_mode_cls_token": true}`)
}

func TestAnEncoderComesWithItsPoolingAndIsNeverSplit(t *testing.T) {
	for settings, context := range map[string]int{`{"max_seq_length": 128}`: 128, `{"max_seq_length": null}`: 512} {
		store := newMockHub(t, with(tinyEncoder(), sentenceFile, settings), nil).store(t, Config{})
		card, err := store.Card(t.Context(), tinyID)
		must(t, err)
		if card.Kind != cluster.EmbeddingModel || card.ContextLength != context || card.KVWidth != 0 || card.Cuts != nil || card.Dimensions != nil {
			t.Errorf("%s gave %+v", settings, card)
		}
		local, err := store.Fetch(t.Context(), card, nil)
		must(t, err)
		if _, err := os.Stat(filepath.Join(local.Dir, poolingFile)); err != nil || local.Card.Kind != cluster.EmbeddingModel {
			t.Errorf("fetched %+v: %v", local, err)
		}
	}
}

func TestAnEncoderThatExoWouldGetWrongIsRefused(t *testing.T) {
	for complaint, files := range map[string]map[string]string{
		"Dense":          with(tinyEncoder(), modulesFile, `[{"type": "sentence_transformers.models.Dense"}]`),
		"Classification": with(tinyModel(), configFile, `{"model_type": "bert", "architectures": ["BertForSequenceClassification"]}`),
	} {
		_, err := newMockHub(t, files, nil).store(t, Config{}).Card(t.Context(), tinyID)
		if err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("wanted a refusal that names %s, got %v", complaint, err)
		}
	}
}
