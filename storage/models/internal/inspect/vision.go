package inspect

import (
	"maps"
	"regexp"
	"slices"

	"exo/core/cluster"
	"exo/storage/models/internal/layout"
	"exo/storage/models/internal/manifest"
)

func describeTower(src Source) (cluster.Card, error) {
	config, err := parseConfig(src)
	if err != nil {
		return cluster.Card{}, err
	}
	if config.object("vision_config") == nil {
		return cluster.Card{}, layout.Unknown("%s is no vision tower: its %s has no vision_config", src.ID, layout.ConfigFile)
	}
	weights := towerWeights(src.Files)
	for _, f := range weights {
		tensors, err := readTensors(src, f)
		if err != nil {
			return cluster.Card{}, err
		}
		if !slices.ContainsFunc(slices.Collect(maps.Keys(tensors)), towerTensor.MatchString) {
			return cluster.Card{}, layout.Unknown("%s of %s has no weights of a vision tower", f.Path, src.ID)
		}
	}
	return cluster.Card{Model: src.ID, Revision: src.Revision, Bytes: manifest.TotalSize(weights), Kind: cluster.VisionTower}, nil
}

// visionTypes are the model types whose vision towers the runner supports, as in its vision/families.py.
var visionTypes = []string{"qwen3_vl", "qwen3_vl_moe", "qwen3_5", "qwen3_5_moe", "gemma4", "kimi_k25", "idefics3", "smolvlm"}

var towerTensor = regexp.MustCompile(`(^|\.)(vision_tower|vision_model|visual|embed_vision|connector|mm_projector|multi_modal_projector)\.`)

// hasVisionTower checks the weights too, since many conversions keep vision_config but drop the tower.
func (c modelConfig) hasVisionTower(t weightSizes) bool {
	return t.tower > 0 && c.object("vision_config") != nil && slices.Contains(visionTypes, c.text("model_type"))
}
