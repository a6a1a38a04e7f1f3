package inspect

import (
	"cmp"
	"maps"
	"slices"

	"exo/core/cluster"
)

// cuts returns the layers at which a pipeline stage other than the first may begin. Gemma 4's last layers
// share the KV cache of the last earlier layer of their type, and must stay on its stage.
func (c modelConfig) cuts() (cuts []int) {
	layers := min(c.count(layerKeys...), cluster.MaxLayers)
	last := layers - 1
	if shared := c.count("num_kv_shared_layers"); shared > 0 {
		kinds := c.texts("layer_types")
		if len(kinds) != layers || shared >= layers {
			return nil
		}
		sourceOf := map[string]int{}
		for layer, kind := range kinds[:layers-shared] {
			sourceOf[kind] = layer
		}
		for _, kind := range kinds[layers-shared:] {
			last = min(last, sourceOf[kind])
		}
	}
	for layer := 1; layer <= last; layer++ {
		cuts = append(cuts, layer)
	}
	return cuts
}

// dimensions returns the sizes that tensor parallelism divides, matching the table in
// exo_runner/engines/mlx/divisions.py. A split of a projection's inputs must not cut a quantization group.
func (c modelConfig) dimensions() (found []cluster.Dimension) {
	add := func(name string, size, group int, rule cluster.Rule) {
		if size%group != 0 {
			group = 1 // MLX leaves such a matrix unquantized.
		}
		if d := (cluster.Dimension{Name: name, Size: size, Group: group, Rule: rule}); size > 0 && !slices.Contains(found, d) {
			found = append(found, d)
		}
	}
	if slices.Contains(c.texts("layer_types"), "mamba") {
		return nil // Granite's norm spans the whole mixer.
	}
	group := c.largestGroup()
	addHeads := func(name string, heads, width int) {
		add(name+" heads", heads, 1, cluster.Evenly)
		if group > 1 {
			add(name+" channels", heads*width, group, cluster.Evenly)
		}
	}

	sliding := c.object("attention_other_setting") // Step 3.5 gives its sliding layers more heads.
	for _, heads := range []int{c.heads(), sliding.heads()} {
		addHeads("attention", heads, cmp.Or(c.count("v_head_dim"), c.headWidth()))
	}
	if c.count("kv_lora_rank") == 0 {
		for _, heads := range []int{c.kvHeads(), sliding.kvHeads(), c.count("num_global_key_value_heads")} {
			add("KV heads", heads, 1, cluster.Repeated)
		}
	}
	add("linear attention key heads", c.count("linear_num_key_heads"), 1, cluster.Evenly)
	addHeads("linear attention", c.count("linear_num_value_heads"), c.count("linear_value_head_dim"))
	if heads := c.count("mamba_num_heads"); heads > 0 {
		add("Mamba groups", c.count("n_groups"), 1, cluster.Evenly)
		addHeads("Mamba", heads, c.count("mamba_head_dim"))
	}
	add("MLP channels", c.count("intermediate_size"), group, cluster.Roughly)
	for _, key := range []string{"moe_intermediate_size", "shared_expert_intermediate_size", "moe_shared_expert_intermediate_size", "share_expert_dim", "shared_intermediate_size"} {
		add("expert channels", c.count(key), group, cluster.Roughly)
	}
	return found
}

// largestGroup returns the largest quantization group size of any matrix, or 1 if none is quantized.
func (c modelConfig) largestGroup() int {
	largest := 1
	var search func(modelConfig)
	search = func(settings modelConfig) {
		largest = max(largest, settings.count("group_size"))
		for key := range maps.Keys(settings) {
			search(settings.object(key))
		}
	}
	search(c.object("quantization"))
	if foreign := c.object("quantization_config"); largest == 1 && foreign != nil {
		largest = 32 // The group size of MX formats, whose configurations omit it.
		search(foreign)
	}
	return largest
}
