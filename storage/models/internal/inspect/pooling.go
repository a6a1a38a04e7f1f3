package inspect

import (
	"cmp"
	"path"
	"regexp"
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

// maxPooledTokens bounds a text, since it goes through each layer in one piece.
const maxPooledTokens = 8192

// What exo_runner/engines/mlx/embedding supports.
var (
	encoderFamilies = []string{"bert", "roberta", "xlm-roberta"}
	decoderFamilies = []string{"gemma3_text", "llama", "mistral", "qwen2", "qwen3"}
	knownModules    = map[cluster.Kind][]string{
		cluster.EmbeddingModel: {"Transformer", "Pooling", "Dense", "Normalize"},
		cluster.Reranker:       {"Transformer", "LogitScore"},
	}
)

// Without modules.json, as after a conversion, only the name tells these from a chat model.
var qwenName = regexp.MustCompile(`(?i)qwen3[-_](embedding|reranker)`)

// A module is a step of a sentence-transformers model.
type module struct{ Type, Path string }

func (m module) name() string { return m.Type[strings.LastIndex(m.Type, ".")+1:] }

// poolingKind says whether a model makes embeddings or reranks. It is [cluster.TextModel] for any other.
func (c modelConfig) poolingKind(src Source) (cluster.Kind, error) {
	family := c.text("model_type")
	encoder := slices.Contains(encoderFamilies, family) && c["is_decoder"] != true
	if !encoder && !slices.Contains(decoderFamilies, family) {
		return cluster.TextModel, nil
	}
	var modules []module
	if err := src.readJSON(modulesFile, &modules); err != nil {
		return cluster.TextModel, err
	}
	has := func(name string) bool {
		return slices.ContainsFunc(modules, func(m module) bool { return m.name() == name })
	}
	architecture := strings.Join(c.texts("architectures"), " ")
	var named string
	if match := qwenName.FindStringSubmatch(string(src.ID)); match != nil && family == "qwen3" {
		named = strings.ToLower(match[1])
	}
	switch {
	case has("Pooling"):
		return cluster.EmbeddingModel, nil
	case strings.HasSuffix(architecture, "ForSequenceClassification"):
		if labels := cmp.Or(len(c.object("id2label")), c.count("num_labels"), 2); labels != 1 {
			return cluster.TextModel, layout.Unknown("%s is a %s with %d labels, and a reranker has one", src.ID, architecture, labels)
		}
		return cluster.Reranker, nil
	case !encoder && (has("LogitScore") || named == "reranker"):
		return cluster.Reranker, nil
	case strings.HasSuffix(architecture, "Model"), encoder && (architecture == "" || modules != nil), named == "embedding":
		return cluster.EmbeddingModel, nil
	}
	return cluster.TextModel, nil
}

// asPooling adjusts a card for an embedding model or a reranker.
func (c modelConfig) asPooling(card cluster.Card, kind cluster.Kind, src Source) (cluster.Card, error) {
	var sentence modelConfig
	if err := cmp.Or(checkModules(kind, src), src.readJSON(sentenceFile, &sentence)); err != nil {
		return cluster.Card{}, err
	}
	switch {
	case slices.Contains(decoderFamilies, card.Family) && (c.object("auto_map")["AutoModel"] != nil || c["is_causal"] == false):
		return cluster.Card{}, layout.Unknown("%s changes its family's attention, with code that exo never runs", src.ID)
	case kind == cluster.EmbeddingModel && sentence.object("modality_config")["message"] != nil:
		return cluster.Card{}, layout.Unknown("%s embeds through a chat template, which exo does not apply", src.ID)
	case strings.HasSuffix(card.Family, "roberta"):
		card.ContextLength = max(card.ContextLength-2, 0) // Its positions begin at 2.
	}
	card.ContextLength = min(card.ContextLength, cmp.Or(sentence.count("max_seq_length"), maxPooledTokens), maxPooledTokens)
	return uncached(card, kind), nil
}

func checkModules(kind cluster.Kind, src Source) error {
	var modules []module
	if err := src.readJSON(modulesFile, &modules); err != nil {
		return err
	}
	for _, m := range modules {
		if !slices.Contains(knownModules[kind], m.name()) {
			return layout.Unknown("%s needs the module %s, which exo lacks", src.ID, m.Type)
		}
		weights := path.Join(m.Path, "model.safetensors")
		if _, ok := src.find(weights); m.name() == "Dense" && (!ok || m.Path == "") {
			return layout.Unknown("%s lacks %s, the weights of its Dense module", src.ID, weights)
		}
	}
	return nil
}

// uncached adjusts a card for a kind of model that keeps no KV cache and is never split.
func uncached(card cluster.Card, kind cluster.Kind) cluster.Card {
	card.Kind, card.KVWidth, card.KVHeads, card.Cuts, card.Dimensions = kind, 0, 0, nil, nil
	card.PlainKVWidth, card.PlainKVLayers = 0, nil
	return card
}
