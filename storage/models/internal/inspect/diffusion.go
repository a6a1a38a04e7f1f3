package inspect

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"exo/core/cluster"
	"exo/storage/models/internal/layout"
	"exo/storage/models/internal/manifest"
)

var blockTensor = regexp.MustCompile(`^(single_)?transformer_blocks\.(\d{1,3})\.`)

// diffusionWeights returns the weight files of all the networks, or says which one is missing.
func diffusionWeights(src Source) (weights []manifest.File, err error) {
	for _, f := range src.Files {
		switch {
		case !layout.OfDiffusion(f.Path):
		case strings.HasSuffix(f.Path, ".safetensors"):
			weights = append(weights, f)
		case strings.HasSuffix(f.Path, ".safetensors.index.json"):
			err = cmp.Or(err, checkShards(src, f))
		}
	}
	slices.SortFunc(weights, func(a, b manifest.File) int { return cmp.Compare(a.Path, b.Path) })
	return weights, err
}

// checkShards fails if a file that an index names is missing. It ignores an index that names none of the
// files, as converted models often keep the original's.
func checkShards(src Source, index manifest.File) error {
	var parsed weightIndex
	if err := src.readJSON(index.Path, &parsed); err != nil {
		return err
	}
	missing, current := "", false
	for _, shard := range parsed.WeightMap {
		name := path.Dir(index.Path) + "/" + shard
		if _, ok := src.find(name); ok {
			current = true
		} else {
			missing = max(missing, name)
		}
	}
	if current && missing != "" {
		return layout.Unknown("%s lacks its weight file %s", src.ID, missing)
	}
	return nil
}

// describeDiffusion makes a diffusion model's card from its tensors, since mflux saves no configuration.
func describeDiffusion(src Source) (cluster.Card, error) {
	weights, err := diffusionWeights(src)
	if err != nil {
		return cluster.Card{}, err
	}
	tensors, err := transformerTensors(src, weights)
	if err != nil {
		return cluster.Card{}, err
	}
	card := cluster.Card{Model: src.ID, Revision: src.Revision, Bytes: manifest.TotalSize(weights), LayerBytes: sizesOfBlocks(tensors)}
	if card.Family, err = diffusionFamily(src, tensors); err != nil {
		return cluster.Card{}, err
	}
	card.Kind = cluster.KindOfFamily(card.Family)
	card.Layers, card.EdgeBytes = len(card.LayerBytes), card.Bytes
	for layer, bytes := range card.LayerBytes {
		if bytes == 0 {
			return cluster.Card{}, layout.Unknown("%s lacks the weights of transformer block %d", src.ID, layer)
		}
		if card.EdgeBytes -= bytes; layer > 0 {
			card.Cuts = append(card.Cuts, layer)
		}
	}
	if shape := tensors["transformer_blocks.0.attn.to_q.weight"].Shape; len(shape) > 0 {
		card.HiddenSize = shape[0]
	}
	card.UsesCFG = card.Family == cluster.QwenImage || card.Family == cluster.QwenImageEdit
	// Patch-pipelined steps cache keys and values. An input image doubles the tokens, and so does
	// classifier-free guidance.
	card.KVWidth = 2 * card.HiddenSize
	for _, doubles := range []bool{card.Kind == cluster.ImageEditor, card.UsesCFG} {
		if doubles {
			card.KVWidth *= 2
		}
	}
	if err := card.Check(); err != nil {
		return cluster.Card{}, layout.Unknown("%v", err)
	}
	return card, checkFolders(src, card)
}

func transformerTensors(src Source, weights []manifest.File) (map[string]tensor, error) {
	all := map[string]tensor{}
	read, err := readAll(src, weights, readTensors) // Other networks' too, to catch a truncated file.
	for i, f := range weights {
		if path.Dir(f.Path) == layout.TransformerFolder {
			maps.Copy(all, read[i])
		}
	}
	return all, err
}

// sizesOfBlocks returns the size of each joint block, and then of each single one.
func sizesOfBlocks(tensors map[string]tensor) []int64 {
	kinds := map[string][]int64{}
	for name, t := range tensors {
		if match := blockTensor.FindStringSubmatch(name); match != nil {
			index, _ := strconv.Atoi(match[2])
			blocks := kinds[match[1]]
			blocks = append(blocks, make([]int64, max(index+1-len(blocks), 0))...)
			blocks[index] += t.size()
			kinds[match[1]] = blocks
		}
	}
	return slices.Concat(kinds[""], kinds["single_"])
}

// diffusionFamily identifies a model by its tensors. An editing model has the same ones as its base model,
// so it is identified by its pipeline class or its name.
func diffusionFamily(src Source, tensors map[string]tensor) (string, error) {
	var pipeline struct {
		Class string `json:"_class_name"`
	}
	var transformer struct {
		OriginalAtTimeZero bool `json:"zero_cond_t"`
	}
	if err := cmp.Or(src.readJSON(layout.PipelineFile, &pipeline), src.readJSON(layout.TransformerFolder+"/"+layout.ConfigFile, &transformer)); err != nil {
		return "", err
	}
	has := func(name string) bool { return tensors[name].size() > 0 }
	name := strings.ToLower(pipeline.Class + " " + path.Base(string(src.ID)))
	known := []string{"", "FluxPipeline", "FluxKontextPipeline", "QwenImagePipeline", "QwenImageEditPipeline", "QwenImageEditPlusPipeline"}
	flux, qwen := has("x_embedder.weight") && has("context_embedder.weight"), has("img_in.weight") && has("txt_norm.weight")
	switch {
	case !slices.Contains(known, pipeline.Class):
	case transformer.OriginalAtTimeZero: // It has 2509's tensors, but run as 2509 it would blur its edits.
		return "", layout.Unknown("%s sets zero_cond_t, as Qwen-Image-Edit-2511 does, which exo cannot run yet", src.ID)
	case qwen && strings.Contains(name, "edit"):
		return cluster.QwenImageEdit, nil
	case qwen:
		return cluster.QwenImage, nil
	case flux && strings.Contains(name, "kontext"):
		return cluster.FluxKontext, nil
	case flux && has("time_text_embed.guidance_embedder.linear_1.weight"):
		return cluster.FluxDev, nil
	case flux:
		return cluster.FluxSchnell, nil
	}
	return "", layout.Unknown("%s is an image model, but neither FLUX.1 nor Qwen-Image", src.ID)
}

func checkFolders(src Source, card cluster.Card) error {
	for _, folder := range layout.DiffusionFolders {
		pattern := folder + "/*.safetensors"
		if strings.HasPrefix(folder, "tokenizer") {
			pattern = folder + "/*"
		}
		wanted := !card.UsesCFG || !strings.HasSuffix(folder, "_2") // Only FLUX has two text encoders.
		if wanted && !slices.ContainsFunc(src.Files, func(f manifest.File) bool { return layout.Patterns{pattern}.Match(f.Path) }) {
			return layout.Unknown("%s lacks %s", src.ID, pattern)
		}
	}
	return nil
}
