package models

import (
	"slices"
	"testing"

	"exo/core/cluster"
	"exo/storage/models/internal/layout"
	"exo/storage/models/internal/modeltest"
)

const firstShard, secondShard = "transformer/diffusion_pytorch_model-1.safetensors", "transformer/diffusion_pytorch_model-2.safetensors"

// fluxModel is laid out as Diffusers saves one.
func fluxModel() map[string]string {
	other := modeltest.Safetensors(map[string]int64{"weight": 1000})
	return map[string]string{
		layout.PipelineFile: `{"_class_name": "FluxPipeline"}`,
		firstShard: modeltest.Safetensors(map[string]int64{
			"x_embedder.weight": 2, "context_embedder.weight": 2, "transformer_blocks.0.ff.weight": 400, "transformer_blocks.1.ff.weight": 400,
		}),
		secondShard: modeltest.Safetensors(map[string]int64{"single_transformer_blocks.0.proj_mlp.weight": 200}),
		"transformer/diffusion_pytorch_model.safetensors.index.json": `{"weight_map": {
			"a": "diffusion_pytorch_model-1.safetensors", "b": "diffusion_pytorch_model-2.safetensors"}}`,
		"vae/diffusion_pytorch_model.safetensors": other, "text_encoder/model.safetensors": other, "text_encoder_2/model.safetensors": other,
		"tokenizer/merges.txt": "a b", "tokenizer_2/spiece.model": "pieces",
	}
}

func TestADiffusionModelIsFetchedWithItsFoldersAndServed(t *testing.T) {
	repo := modeltest.With(modeltest.With(fluxModel(), "flux1-schnell.safetensors", "all again"), "vae/diffusion_pytorch_model.bin", "for PyTorch")
	store := storeOn(t, modeltest.NewHub(t, repo, nil), Config{})
	card, err := store.Card(t.Context(), modeltest.TinyID)
	modeltest.Must(t, err)
	if card.Family != cluster.FluxSchnell || !slices.Equal(card.LayerBytes, []int64{400, 400, 200}) ||
		!slices.Equal(card.Cuts, []int{1, 2}) || card.EdgeBytes != card.Bytes-1000 {
		t.Errorf("the card is %+v", card)
	}
	local, err := store.Fetch(t.Context(), card, nil)
	modeltest.Must(t, err)
	modeltest.WantFolder(t, local.Dir, fluxModel())

	sender := New(Config{DefaultDir: modeltest.RootWith(t, modeltest.With(fluxModel(), "notes.txt", "private")), Offline: true})
	card, err = sender.Card(t.Context(), modeltest.TinyID)
	modeltest.Must(t, err)
	receiver := New(Config{DefaultDir: t.TempDir(), Offline: true})
	modeltest.WantFolder(t, copyModel(t, receiver, card, peerOf(sender)), fluxModel())
	if copied, _ := receiver.Scan().Card(modeltest.TinyID); copied.Stamp != card.Stamp || card.Stamp == "" {
		t.Errorf("the copy of %+v is %+v", card, copied)
	}
}

func TestAQuantizedDiffusionModelMayKeepTheOriginalsIndex(t *testing.T) {
	repo := modeltest.With(fluxModel(), "text_encoder_2/"+layout.IndexFile, `{"weight_map": {"a": "model-00001-of-00002.safetensors"}}`)
	store := storeOn(t, modeltest.NewHub(t, repo, nil), Config{})
	card, err := store.Card(t.Context(), modeltest.TinyID)
	modeltest.Must(t, err)
	local, err := store.Fetch(t.Context(), card, nil)
	modeltest.Must(t, err)
	modeltest.WantFolder(t, local.Dir, repo)
}

func TestADiffusionModelsDefectIsNamed(t *testing.T) {
	for problem, files := range map[string]map[string]string{
		"lacks its weight file " + secondShard: modeltest.Without(fluxModel(), secondShard),
		"lacks text_encoder_2/*.safetensors":   modeltest.Without(fluxModel(), "text_encoder_2/model.safetensors"),
		"lacks tokenizer/*":                    modeltest.Without(fluxModel(), "tokenizer/merges.txt"),
		"neither FLUX.1 nor Qwen-Image":        modeltest.With(fluxModel(), layout.PipelineFile, `{"_class_name": "FluxFillPipeline"}`),
		"sets zero_cond_t":                     modeltest.With(fluxModel(), "transformer/config.json", `{"zero_cond_t": true}`),
		"cut short":                            modeltest.With(fluxModel(), firstShard, fluxModel()[firstShard][:500]),
	} {
		_, err := New(Config{DefaultDir: modeltest.RootWith(t, files), Offline: true}).Card(t.Context(), modeltest.TinyID)
		modeltest.WantError(t, err, problem)
	}
}
