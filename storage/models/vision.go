package models

import (
	"regexp"
	"slices"
)

// visionTypes are those whose towers the runner knows. Its vision/families.py has the same.
var visionTypes = []string{"qwen3_vl", "qwen3_vl_moe", "qwen3_5", "qwen3_5_moe", "gemma4", "kimi_k25", "idefics3", "smolvlm"}

var towerTensor = regexp.MustCompile(`(^|\.)(vision_tower|vision_model|visual|embed_vision|connector|mm_projector|multi_modal_projector)\.`)

// hasVisionEncoder is false of the many conversions that keep a model's configuration and drop its tower.
func (c modelConfig) hasVisionEncoder(t tally) bool {
	return t.tower > 0 && c.object("vision_config") != nil && slices.Contains(visionTypes, c.text("model_type"))
}
