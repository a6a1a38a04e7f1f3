package inspect

import (
	"slices"
	"testing"
)

func TestWhatAQuantizedCacheLeavesAt16Bits(t *testing.T) {
	all := []int{0, 1, 2, 3}
	for settings, want := range map[string]struct {
		width, plainWidth int
		plainLayers       []int
	}{
		`"head_dim": 64`:                   {256, 0, nil},
		`"head_dim": 80, "v_head_dim": 64`: {288, 160, nil},
		`"kv_lora_rank": 512, "qk_rope_head_dim": 48, "index_head_dim": 128`:                           {816, 48, nil},
		`"layer_types": ["sliding_attention", "full_attention", "linear_attention", "full_attention"]`: {128, 0, []int{0, 2}},
		`"sliding_window": 512, "sliding_window_pattern": 3`:                                           {128, 0, []int{0, 1, 3}},
		`"full_attention_interval": 2`:                                                                 {128, 0, []int{0, 2}},
		`"hybrid_override_pattern": "M-*E"`:                                                            {128, 0, []int{0, 1, 3}},
		`"sliding_window": 512`:                                                                        {128, 0, all},
		`"attention_chunk_size": 8192`:                                                                 {128, 0, all},
		`"linear_attn_config": {"kda_layers": [1]}`:                                                    {128, 0, all},
		`"sliding_window": null, "max_window_layers": 4`:                                               {128, 0, nil},
		`"sliding_window": 512, "use_sliding_window": false`:                                           {128, 0, nil},
		`"sliding_window": 512, "model_type": "mistral"`:                                               {128, 0, nil},
	} {
		card := cardOfConfig(t, `{"num_layers": 4, "hidden_size": 64, "n_head": 2, `+settings+`}`)
		if card.KVWidth != want.width || card.PlainKVWidth != want.plainWidth || !slices.Equal(card.PlainKVLayers, want.plainLayers) {
			t.Errorf("%s gave %d of %d elements, and layers %v", settings, card.PlainKVWidth, card.KVWidth, card.PlainKVLayers)
		}
	}
}
