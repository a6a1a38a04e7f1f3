package models

import (
	"maps"
	"testing"

	"exo/core/cluster"
	"exo/storage/models/internal/layout"
	"exo/storage/models/internal/modeltest"
)

const peftTensor = "base_model.model.model.layers.0.self_attn.q_proj.lora_A.weight"

func adapterRepo(config, file, tensor string) map[string]string {
	return map[string]string{layout.AdapterConfigFile: config, file: modeltest.Safetensors(map[string]int64{tensor: 64})}
}

func TestAnAdapterIsFetchedAndNamesItsBase(t *testing.T) {
	for config, base := range map[string]cluster.ModelID{
		"\ufeff" + `{"peft_type": "LORA", "init_lora_weights": true, "base_model_name_or_path": "maker/Tide-1B"}`: "maker/Tide-1B",
		`{"base_model_name_or_path": "/cache/hub/models--maker--Tide-1B/snapshots/0a1b"}`:                         "maker/Tide-1B",
		`{"fine_tune_type": "lora", "model": "./Tide-1B-4bit/"}`:                                                  "local/Tide-1B-4bit",
		`{"base_model_name_or_path": null, "init_lora_weights": "gaussian"}`:                                      "",
	} {
		files := adapterRepo(config, "adapter_model.safetensors", peftTensor)
		store := storeOn(t, modeltest.NewHub(t, modeltest.With(maps.Clone(files), "0000100_adapters.safetensors", "a checkpoint"), nil), Config{})
		card, err := store.Card(t.Context(), modeltest.TinyID)
		if modeltest.Must(t, err); card.Kind != cluster.LoRAAdapter || card.Base != base {
			t.Fatalf("%s gives %+v", config, card)
		}
		local, err := store.Fetch(t.Context(), card, nil)
		modeltest.Must(t, err)
		modeltest.WantFolder(t, local.Dir, files)
		modeltest.WantError(t, local.Card.Check(), "never loaded by itself")
	}
}

func TestAnAdapterThatDoesMoreThanLoRAIsRefusedBeforeItsDownload(t *testing.T) {
	for complaint, files := range map[string]map[string]string{
		"DoRA":           adapterRepo(`{"use_dora": true}`, "adapter_model.safetensors", peftTensor),
		"IA3":            adapterRepo(`{"peft_type": "IA3"}`, "adapter_model.safetensors", peftTensor),
		"pissa":          adapterRepo(`{"init_lora_weights": "PiSSA_niter_4"}`, "adapter_model.safetensors", peftTensor),
		"lora_ga":        adapterRepo(`{"init_lora_weights": "lora_ga"}`, "adapter_model.safetensors", peftTensor),
		"astra":          adapterRepo(`{"init_lora_weights": "astra"}`, "adapter_model.safetensors", peftTensor),
		"activated":      adapterRepo(`{"alora_invocation_tokens": [1]}`, "adapter_model.safetensors", peftTensor),
		"full":           adapterRepo(`{"fine_tune_type": "full"}`, "adapters.safetensors", "model.layers.0.mlp.up_proj.weight"),
		"lm_head.weight": adapterRepo(`{}`, "adapter_model.safetensors", "base_model.model.lm_head.weight"),
		"not valid":      adapterRepo(`{`, "adapters.safetensors", peftTensor),
	} {
		_, err := storeOn(t, modeltest.NewHub(t, files, nil), Config{}).Card(t.Context(), modeltest.TinyID)
		modeltest.WantError(t, err, complaint)
	}
}

func TestAMergedModelIsFetchedWithoutTheAdapterBesideIt(t *testing.T) {
	files := modeltest.With(modeltest.TinyModel(), layout.AdapterConfigFile, "{}")
	store := storeOn(t, modeltest.NewHub(t, modeltest.With(maps.Clone(files), "adapter_model.safetensors", "unused"), nil), Config{})
	card, err := store.Card(t.Context(), modeltest.TinyID)
	modeltest.Must(t, err)
	local, err := store.Fetch(t.Context(), card, nil)
	modeltest.Must(t, err)
	modeltest.WantFolder(t, local.Dir, files)
}
