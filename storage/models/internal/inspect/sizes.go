package inspect

import (
	"regexp"
	"slices"

	"exo/core/cluster"
	"exo/storage/models/internal/manifest"
)

var (
	headTensor   = regexp.MustCompile(`(^|\.)(lm_head|embed_out|output)\.`)
	expertTensor = regexp.MustCompile(`\.(switch_mlp|switch_glu|experts)\.`)
)

// weightSizes sums the bytes of a model's tensors by role.
type weightSizes struct {
	edges, head, experts, tower int64
	byLayer                     map[int]int64
	byType                      map[cluster.DType]int64
}

func sumTensors(src Source, files []manifest.File) (weightSizes, error) {
	t := weightSizes{byLayer: map[int]int64{}, byType: map[cluster.DType]int64{}}
	read, err := readAll(src, files, readTensors)
	for _, tensors := range read {
		for name, tensor := range tensors {
			t.add(name, tensor)
		}
	}
	return t, err
}

func (t *weightSizes) add(name string, tensor tensor) {
	size := tensor.size()
	t.byType[floatTypes[tensor.DType]] += size
	if towerTensor.MatchString(name) {
		t.tower += size
	} else if layer, ok := layerOf(name); ok {
		t.byLayer[layer] += size
		if expertTensor.MatchString(name) {
			t.experts += size
		}
	} else if isEdge(name) {
		if t.edges += size; headTensor.MatchString(name) {
			t.head += size
		}
	}
}

// dtype returns the commonest floating-point type. In a quantized model that is the type of the
// scales, which MLX computes in.
func (t *weightSizes) dtype() (dtype cluster.DType) {
	var most int64
	for _, candidate := range []cluster.DType{cluster.BFloat16, cluster.Float16, cluster.Float32} {
		if t.byType[candidate] > most {
			dtype, most = candidate, t.byType[candidate]
		}
	}
	return dtype
}

// fillCard sets a card's breakdown of weight bytes.
func (t *weightSizes) fillCard(card *cluster.Card, config modelConfig) {
	if card.EdgeBytes = t.edges; t.head > 0 {
		card.LookupBytes = t.edges - t.head
	}
	// Rank 0 holds the vision tower, which a decode step does not read.
	if card.Kind == cluster.MultimodalModel {
		card.EdgeBytes, card.LookupBytes = card.EdgeBytes+t.tower, card.LookupBytes+t.tower
	}
	experts := config.count("num_experts", "num_local_experts", "n_routed_experts", "moe_num_experts")
	if chosen := config.count("num_experts_per_tok", "experts_per_token", "moe_top_k", "top_k_experts"); 0 < chosen && chosen < experts && t.experts > 0 {
		card.UnreadBytes = t.experts / int64(experts) * int64(experts-chosen)
	}
	if card.Layers > cluster.MaxLayers {
		return
	}
	layers := make([]int64, card.Layers)
	for i := range layers {
		layers[i] = t.byLayer[i]
	}
	if least := slices.Min(layers); least > 0 && least < slices.Max(layers) {
		card.LayerBytes = layers
	}
}
