package inspect

import (
	"path"
	"slices"
	"strings"

	"exo/core/cluster"
	"exo/storage/models/internal/layout"
)

// The files in which sentence-transformers configures pooling and normalization.
const (
	modulesFile  = "modules.json"
	sentenceFile = "sentence_bert_config.json"
)

// What exo_runner/engines/mlx/embedding supports.
var (
	encoderFamilies = []string{"bert", "roberta", "xlm-roberta"}
	encoderModules  = []string{".Transformer", ".Pooling", ".Normalize"}
)

// embeds reports whether the model is an encoder for embeddings, rather than one with a task head such as a
// classifier.
func (c modelConfig) embeds(src Source) bool {
	_, hasModules := src.find(modulesFile)
	hasHead := slices.ContainsFunc(c.texts("architectures"), func(name string) bool { return !strings.HasSuffix(name, "Model") })
	return slices.Contains(encoderFamilies, c.text("model_type")) && c["is_decoder"] != true && (hasModules || !hasHead)
}

// asEncoder adjusts a card for an embedding model, which has no KV cache and is never split.
func asEncoder(card cluster.Card, src Source) (cluster.Card, error) {
	var modules []struct{ Type string }
	if err := src.readJSON(modulesFile, &modules); err != nil {
		return cluster.Card{}, err
	}
	for _, module := range modules {
		if !slices.Contains(encoderModules, path.Ext(module.Type)) {
			return cluster.Card{}, layout.Unknown("%s needs the module %s, which exo lacks: choose a model that only pools and normalizes", src.ID, module.Type)
		}
	}
	var sentence modelConfig
	if err := src.readJSON(sentenceFile, &sentence); err != nil {
		return cluster.Card{}, err
	}
	if card.Family != "bert" {
		card.ContextLength = max(card.ContextLength-2, 0) // RoBERTa's positions begin at 2.
	}
	if longest := sentence.count("max_seq_length"); longest > 0 {
		card.ContextLength = min(card.ContextLength, longest)
	}
	card.Kind, card.KVWidth, card.KVHeads, card.Cuts, card.Dimensions = cluster.EmbeddingModel, 0, 0, nil, nil
	card.PlainKVWidth, card.PlainKVLayers = 0, nil
	return card, nil
}
