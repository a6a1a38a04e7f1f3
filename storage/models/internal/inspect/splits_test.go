package inspect

import (
	"slices"
	"testing"
)

func TestLegalTensorRanks(t *testing.T) {
	const q64 = `"quantization": {"bits": 4, "group_size": 64}`
	for name, c := range map[string]struct {
		config string
		want   []int
	}{
		"three KV heads":      {`"num_attention_heads": 9, "num_key_value_heads": 3`, []int{3, 9}},
		"heads below a group": {`"num_attention_heads": 8, "head_dim": 16, ` + q64, []int{2}},
		"a narrow MLP":        {`"num_attention_heads": 12, "head_dim": 64, "intermediate_size": 192, ` + q64, []int{2, 3}},
		"narrow experts":      {`"num_attention_heads": 32, "head_dim": 128, "moe_intermediate_size": 768, ` + q64, []int{2, 4, 8}},
		"one coarser matrix": {
			`"num_attention_heads": 8, "head_dim": 32, "quantization": {"group_size": 32, "model.layers.0.self_attn.o_proj": {"group_size": 128}}`, []int{2},
		},
		"mxfp4 as published": {`"num_attention_heads": 8, "head_dim": 16, "quantization_config": {"quant_method": "mxfp4"}`, []int{2, 4}},
		"latent attention":   {`"num_attention_heads": 20, "num_key_value_heads": 3, "kv_lora_rank": 512, "v_head_dim": 256, ` + q64, []int{2, 4, 5, 10, 20}},
		"gated delta heads":  {`"num_attention_heads": 16, "linear_num_key_heads": 4, "linear_num_value_heads": 8`, []int{2, 4}},
		"Mamba groups":       {`"num_attention_heads": 32, "num_key_value_heads": 2, "mamba_num_heads": 64, "n_groups": 8`, []int{2, 4, 8}},
		"other sliding heads": {
			`"num_attention_heads": 64, "num_attention_groups": 8, "attention_other_setting": {"num_attention_heads": 96, "num_attention_groups": 8}`,
			[]int{2, 4, 8, 16, 32},
		},
		"other global KV heads": {`"num_attention_heads": 12, "num_key_value_heads": 6, "num_global_key_value_heads": 2`, []int{2, 6, 12}},
	} {
		card := cardOfConfig(t, `{"num_hidden_layers": 2, "hidden_size": 576, `+c.config+`}`)
		if got := card.TensorRanks(); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v from %+v", name, got, card.Dimensions)
		}
	}
}

func TestLayersThatShareKeysAndValuesStayTogether(t *testing.T) {
	for config, want := range map[string][]int{
		`"num_kv_shared_layers": 0`: {1, 2, 3, 4, 5},
		`"num_kv_shared_layers": 2, "layer_types": ["s", "f", "s", "f", "s", "f"]`: {1, 2},
		`"num_kv_shared_layers": 1, "layer_types": ["f", "s", "s", "s", "s", "s"]`: {1, 2, 3, 4},
		`"num_kv_shared_layers": 2`: nil,
	} {
		card := cardOfConfig(t, `{"text_config": {"num_hidden_layers": 6, "hidden_size": 8, "hidden_size_per_layer_input": 4, `+config+`}}`)
		if !slices.Equal(card.Cuts, want) || !card.EdgesEverywhere {
			t.Errorf("%s: got %+v", config, card)
		}
	}
}
