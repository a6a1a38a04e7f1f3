package inspect

import (
	"testing"

	"exo/core/cluster"
	"exo/storage/models/internal/layout"
	"exo/storage/models/internal/modeltest"
)

func TestAModelIsMultimodalOnlyWithAKnownTower(t *testing.T) {
	for _, c := range []struct {
		family, tower string
		multimodal    bool
	}{
		{"idefics3", "model.vision_model.encoder.layers.0.w", true}, {"qwen3_5", "model.visual.blocks.0.w", true},
		{"qwen3_5", "model.norm.weight", false}, {"llava", "vision_tower.w", false},
	} {
		files := map[string]string{
			layout.ConfigFile: `{"model_type": "` + c.family + `", "vision_config": {}, "text_config": {"num_hidden_layers": 1, "hidden_size": 8}}`,
			"tokenizer.json":  "{}", modeltest.WeightsFile: modeltest.Safetensors(map[string]int64{"model.text_model.layers.0.w": 1000, c.tower: 300}),
		}
		card, err := cardOf(files)
		if onRank0 := card.EdgeBytes == 300 && card.LookupBytes == 300; err != nil || (card.Kind == cluster.MultimodalModel) != c.multimodal || onRank0 != c.multimodal {
			t.Errorf("%+v: got %+v, %v", c, card, err)
		}
	}
}
