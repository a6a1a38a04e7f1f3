package inspect

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"exo/core/cluster"
	"exo/storage/models/internal/layout"
)

// rankPooling is the highest of llama.cpp's pooling types, of which 0 is none.
const rankPooling = 4

// Card makes the model's card.
func (g GGUF) Card() (cluster.Card, error) {
	card := cluster.Card{
		Model: g.src.ID, Revision: g.src.Revision, Format: cluster.GGUF, Family: g.family, Quantization: g.quantization(),
		Layers: g.layers, HiddenSize: g.count("embedding_length"), ContextLength: g.count("context_length"),
		KVHeads:    cmp.Or(g.count("attention.head_count_kv"), g.count("attention.head_count")),
		Vocabulary: len(g.headers[0].keys["tokenizer.ggml.tokens"].Strings()),
	}
	g.fillSizes(&card)
	switch pooling := g.count("pooling_type"); {
	case pooling == rankPooling || (pooling == 0 && g.hasClassifier()):
		card.Kind, card.ContextLength = cluster.Reranker, min(card.ContextLength, maxPooledTokens)
	case pooling > 0 && pooling < rankPooling:
		card.Kind = cluster.EmbeddingModel
	default:
		card.Thinks = reasoningMarkers.MatchString(g.text("tokenizer.chat_template"))
		g.fillCache(&card)
		for layer := 1; layer < card.Layers && g.passesOnlyHiddenStates(); layer++ {
			card.Cuts = append(card.Cuts, layer)
		}
	}
	if err := card.Check(); err != nil {
		return cluster.Card{}, layout.Unknown("%v: its header is damaged", err)
	}
	return card, nil
}

// hasClassifier finds the cross-encoders, for which llama.cpp's converter writes no pooling type.
func (g GGUF) hasClassifier() bool {
	return slices.ContainsFunc(g.tensors(), func(t ggufTensor) bool { return t.name == "cls.weight" || t.name == "cls.output.weight" })
}

// passesOnlyHiddenStates is false if later layers read the embedding, or an earlier layer's cache.
func (g GGUF) passesOnlyHiddenStates() bool {
	return g.count("embedding_length_per_layer_input")+g.count("attention.shared_kv_layers")+g.count("deepstack_mapping") == 0
}

// quantization prefers the tag, since publishers' own mixtures have no number in the header.
func (g GGUF) quantization() string {
	bytes := map[string]int64{}
	for _, t := range g.tensors() {
		bytes[t.typeName] += t.size
	}
	commonest := slices.MaxFunc(slices.Sorted(maps.Keys(bytes)), func(a, b string) int { return cmp.Compare(bytes[a], bytes[b]) })
	_, tag := g.src.ID.Split()
	return cmp.Or(cluster.QuantizationIn(tag), mixtures[g.headers[0].count("general.file_type")], commonest)
}

func (g GGUF) fillSizes(card *cluster.Card) {
	layers := make([]int64, g.layers)
	var experts, embedding int64
	untied := false
	for _, t := range g.tensors() {
		switch block, inBlock := t.block(); {
		case inBlock && block >= g.layers:
			continue // It is never loaded.
		case inBlock:
			if layers[block] += t.size; strings.Contains(t.name, "_exps.") {
				experts += t.size
			}
		default:
			switch card.EdgeBytes += t.size; t.name {
			case "output.weight":
				untied = true
			case "token_embd.weight":
				embedding = t.size
			case "per_layer_token_embd.weight":
				card.LookupBytes += t.size
			}
		}
		card.Bytes += t.size
	}
	if untied {
		card.LookupBytes += embedding
	}
	if all, chosen := g.count("expert_count"), g.count("expert_used_count"); 0 < chosen && chosen < all {
		card.ExpertBytes, card.UnreadBytes = experts, experts/int64(all)*int64(all-chosen)
	}
	if least := slices.Min(layers); least > 0 && least < slices.Max(layers) {
		card.LayerBytes = layers
	}
}

func (g GGUF) fillCache(card *cluster.Card) {
	width := card.HiddenSize / max(g.count("attention.head_count"), 1)
	widths := []int{cmp.Or(g.count("attention.key_length"), width), cmp.Or(g.count("attention.value_length"), width)}
	if g.count("attention.key_length_mla") > 0 {
		widths[1] = 0 // Latent attention reads its values from the keys.
	}
	for _, width := range widths {
		if card.KVWidth += card.KVHeads * width; width%cluster.KVGroup != 0 {
			card.PlainKVWidth += card.KVHeads * width
		}
	}
	for _, t := range g.tensors() {
		block, ok := t.block()
		if recurrent := strings.Contains(t.name, ".ssm_") || strings.Contains(t.name, ".shortconv."); ok && recurrent && block < g.layers {
			card.PlainKVLayers = append(card.PlainKVLayers, block)
		}
	}
	slices.Sort(card.PlainKVLayers)
	card.PlainKVLayers = slices.Compact(card.PlainKVLayers)
}
