package inspect

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"exo/core/cluster"
)

var (
	// statefulKey matches the settings of sliding windows, chunked attention and recurrent layers.
	statefulKey = regexp.MustCompile(`window(_size)?$|attention_chunk|mamba|ssm|^linear_|conv|compress_ratios`)
	// mlx-lm gives these families no window unless they list their layers' types.
	ignoreWindows = []string{"gemma2", "mistral", "mixtral", "phi3", "qwen2", "qwen3", "qwen3_moe", "starcoder2"}
)

// kvArrays returns the width of each kind of array that a layer caches, and how many heads have them.
func (c modelConfig) kvArrays() (widths []int, heads int) {
	if latent := c.count("kv_lora_rank"); latent > 0 {
		index := c.count("index_head_dim") // Sparse attention also caches its indexer's keys, and as many zeros.
		// Latent attention caches one vector for all heads.
		return []int{latent, c.count("qk_rope_head_dim"), index, index}, 1
	}
	key := c.headWidth()
	return []int{key, cmp.Or(c.count("v_head_dim"), key)}, c.kvHeads()
}

// kvWidth returns the elements that a layer caches for a token, and how many of them cannot be quantized.
func (c modelConfig) kvWidth() (all, plain int) {
	widths, heads := c.kvArrays()
	for _, width := range widths {
		if all += heads * width; width%cluster.KVGroup != 0 {
			plain += heads * width
		}
	}
	return all, plain
}

// plainKVLayers returns the layers that are not known to attend to their whole context.
func (c modelConfig) plainKVLayers() (plain []int) {
	layers := min(c.count(layerKeys...), cluster.MaxLayers)
	kinds, pattern := c.texts("layer_types"), c.texts("hybrid_override_pattern")
	if pattern == nil {
		pattern = strings.Split(c.text("hybrid_override_pattern"), "")
	}
	period, stateful := c.count("full_attention_interval", "sliding_window_pattern"), c.hasStatefulLayers()
	full := func(layer int) bool {
		switch {
		case len(kinds) >= layers:
			return kinds[layer] == "full_attention" || kinds[layer] == "attention"
		case len(pattern) >= layers:
			return pattern[layer] == "*"
		case period > 0:
			return (layer+1)%period == 0
		}
		return !stateful
	}
	for layer := range layers {
		if !full(layer) {
			plain = append(plain, layer)
		}
	}
	return plain
}

func (c modelConfig) hasStatefulLayers() bool {
	if c["use_sliding_window"] == false || slices.Contains(ignoreWindows, c.text("model_type")) {
		return false
	}
	for key := range c {
		if statefulKey.MatchString(key) && c.count(key)+len(c.object(key))+len(c.texts(key)) > 0 {
			return true
		}
	}
	return false
}
