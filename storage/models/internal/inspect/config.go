package inspect

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"exo/core/cluster"
	"exo/storage/models/internal/layout"
)

// A modelConfig is an object of config.json. Families disagree on names and even on types, so a
// value of the wrong type counts as absent.
type modelConfig map[string]any

var (
	// Python's json module writes these non-standard numbers, as in Mamba's "time_step_limit".
	nonFinite = regexp.MustCompile(`([:,\[]\s*)(-?Infinity|NaN)\b`)
	// generative matches the names of architectures that generate text.
	generative = regexp.MustCompile(`CausalLM|ConditionalGeneration|LMHead|Chat`)

	layerKeys  = []string{"num_hidden_layers", "num_layers", "n_layer", "n_layers", "num_decoder_layers", "decoder_layers", "num_transformer_layers"}
	hiddenKeys = []string{"hidden_size", "n_embd", "d_model", "model_dim"}

	dtypeLabels = map[cluster.DType]string{cluster.Float32: "fp32", cluster.Float16: "fp16", cluster.BFloat16: "bf16"}
)

func parseConfig(src Source) (modelConfig, error) {
	f, ok := src.find(layout.ConfigFile)
	if !ok {
		return nil, layout.Unknown("%s has no %s: choose a model in MLX or Transformers format", src.ID, layout.ConfigFile)
	}
	data, err := src.readText(f)
	if err != nil {
		return nil, err
	}
	var config modelConfig
	if err := json.Unmarshal(nonFinite.ReplaceAll(data, []byte("${1}null")), &config); err != nil {
		return nil, layout.Unknown("%s of %s is not valid JSON: %v", layout.ConfigFile, src.ID, err)
	}
	return config, nil
}

// check rejects anything but a decoder-only language model, or one that pools.
func (c modelConfig) check(src Source, kind cluster.Kind) error {
	names := c.texts("architectures")
	generates := c["is_encoder_decoder"] != true && (len(names) == 0 || slices.ContainsFunc(names, generative.MatchString))
	if !generates && !kind.Pools() {
		return layout.Unknown("%s is a %v, not a decoder-only language model: choose one that generates text, an embedding model, a reranker or a Whisper", src.ID, names)
	}
	for _, keys := range [][]string{layerKeys, hiddenKeys} {
		if c.languageModel().count(keys...) == 0 {
			return layout.Unknown("%s is not a language model: its %s needs %s as a positive whole number", src.ID, layout.ConfigFile, keys[0])
		}
	}
	return nil
}

// card fills in what the configuration knows. stored is the type of the weights, if known.
func (c modelConfig) card(stored cluster.DType) cluster.Card {
	model := c.languageModel()
	dtype := cmp.Or(stored, cluster.DType(model.text("dtype")), cluster.DType(model.text("torch_dtype")))
	if dtypeLabels[dtype] == "" {
		dtype = ""
	}
	kvWidth, plainKVWidth := model.kvWidth()
	return cluster.Card{
		Family:          c.text("model_type"), // MLX loads by the top-level model_type.
		Quantization:    cmp.Or(model.quantization(), dtypeLabels[dtype]),
		DType:           dtype,
		KVWidth:         kvWidth,
		PlainKVWidth:    plainKVWidth,
		PlainKVLayers:   model.plainKVLayers(),
		Layers:          model.count(layerKeys...),
		HiddenSize:      model.count(hiddenKeys...),
		KVHeads:         model.kvHeads(),
		ContextLength:   model.count("max_position_embeddings", "n_positions", "max_seq_len", "max_context_length"),
		Vocabulary:      model.count("vocab_size"),
		Cuts:            model.cuts(),
		Dimensions:      model.dimensions(),
		EdgesEverywhere: model.count("hidden_size_per_layer_input") > 0,
	}
}

// languageModel merges a multimodal model's text_config over the top level.
func (c modelConfig) languageModel() modelConfig {
	merged := maps.Clone(c)
	for key, value := range c.object("text_config") {
		if value != nil {
			merged[key] = value
		}
	}
	return merged
}

func (c modelConfig) heads() int { return c.count("num_attention_heads", "n_head", "n_heads") }

func (c modelConfig) kvHeads() int {
	if c["multi_query"] == true {
		return 1
	}
	return cmp.Or(c.count("num_key_value_heads", "num_kv_heads", "num_attention_groups"), c.heads())
}

func (c modelConfig) headWidth() int {
	return cmp.Or(c.count("head_dim"), c.count(hiddenKeys...)/max(c.heads(), 1))
}

func (c modelConfig) quantization() string {
	for _, key := range []string{"quantization", "quantization_config"} {
		q := c.object(key)
		if mode := q.text("mode"); mode != "" && mode != "affine" {
			return mode
		}
		if bits := q.count("bits"); bits > 0 {
			return fmt.Sprintf("%dbit", bits)
		}
		if method := q.text("quant_method"); method != "" {
			return method
		}
	}
	return ""
}

func (c modelConfig) texts(key string) (texts []string) {
	values, _ := c[key].([]any)
	for _, value := range values {
		texts = append(texts, fmt.Sprint(value))
	}
	return texts
}

// count returns the first of the keys' values that is a positive whole number, or zero.
func (c modelConfig) count(keys ...string) int {
	for _, key := range keys {
		if n, _ := c[key].(float64); n >= 1 && n < 1<<30 && n == float64(int(n)) {
			return int(n)
		}
	}
	return 0
}

func (c modelConfig) text(key string) string {
	value, _ := c[key].(string)
	return value
}

func (c modelConfig) object(key string) modelConfig {
	value, _ := c[key].(map[string]any)
	return value
}
