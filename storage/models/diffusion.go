package models

import (
	"cmp"
	"encoding/json"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"exo/core/cluster"
)

// An image model has a folder for each network, as Diffusers and mflux write them.
const (
	pipelineFile      = "model_index.json"
	transformerFolder = "transformer"
)

var (
	diffusionFolders  = []string{transformerFolder, "vae", "text_encoder", "text_encoder_2", "tokenizer", "tokenizer_2"}
	diffusionPatterns = []string{"*.safetensors", "*.json", "*.model", "*.txt", "*.jinja"}

	blockTensor = regexp.MustCompile(`^(single_)?transformer_blocks\.(\d{1,3})\.`)
)

// ofDiffusion reports whether a path is that of a file in one of an image model's folders.
func ofDiffusion(name string) bool {
	folder, rest, _ := strings.Cut(name, "/")
	return slices.Contains(diffusionFolders, folder) && matches(rest, diffusionPatterns) && !matches(rest, clutterPatterns)
}

// isDiffusion goes by the transformer's folder, which no language model has.
func isDiffusion(files []file) bool {
	return slices.ContainsFunc(files, func(f file) bool { return path.Dir(f.Path) == transformerFolder && ofDiffusion(f.Path) })
}

// ofItsKind leaves out what only another kind of model needs. An image model's repository may
// hold all its weights a second time, in one file at the top.
func ofItsKind(files []file) []file {
	diffusion, tower := isDiffusion(files), isTower(files)
	return slices.DeleteFunc(files, func(f file) bool {
		if matches(f.Path, towerPatterns) && !matches(f.Path, weightPatterns) {
			return !tower
		}
		if diffusion {
			return matches(f.Path, weightPatterns)
		}
		return ofDiffusion(f.Path)
	})
}

// diffusionNames picks an image model's own files from a folder in which a user may keep anything.
func diffusionNames(dir string) (names []string) {
	files, _, _ := listFolder(dir) // One that cannot be read has none.
	if !isDiffusion(files) {
		return nil
	}
	for _, f := range files {
		if f.Path == pipelineFile || ofDiffusion(f.Path) {
			names = append(names, f.Path)
		}
	}
	return names
}

// diffusionWeights returns the weight files of all the networks, or says which one is missing.
func diffusionWeights(src source) (weights []file, err error) {
	for _, f := range src.files {
		switch {
		case !ofDiffusion(f.Path):
		case strings.HasSuffix(f.Path, ".safetensors"):
			weights = append(weights, f)
		case strings.HasSuffix(f.Path, ".safetensors.index.json"):
			err = cmp.Or(err, checkShards(src, f))
		}
	}
	slices.SortFunc(weights, func(a, b file) int { return cmp.Compare(a.Path, b.Path) })
	return weights, err
}

// checkShards passes an index that names none of the files, as converted models often keep the original's.
func checkShards(src source, index file) error {
	var parsed struct {
		WeightMap map[string]string `json:"weight_map"`
	}
	if err := readJSON(src, index, &parsed); err != nil {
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
		return unknown("%s lacks its weight file %s", src.id, missing)
	}
	return nil
}

func readJSON(src source, f file, into any) error {
	data, err := src.readText(f)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return unknown("%s of %s is not valid: %v", f.Path, src.id, err)
	}
	return nil
}

func readIfThere(src source, name string, into any) error {
	if f, ok := src.find(name); ok {
		return readJSON(src, f, into)
	}
	return nil
}

// describeDiffusion makes an image model's card, from its tensors: mflux saves no configuration.
func describeDiffusion(src source) (cluster.Card, error) {
	weights, err := diffusionWeights(src)
	if err != nil {
		return cluster.Card{}, err
	}
	tensors, err := transformerTensors(src, weights)
	if err != nil {
		return cluster.Card{}, err
	}
	card := cluster.Card{Model: src.id, Revision: src.revision, Bytes: totalSize(weights), LayerBytes: sizesOfBlocks(tensors)}
	if card.Family, err = diffusionFamily(src, tensors); err != nil {
		return cluster.Card{}, err
	}
	card.Kind = cluster.KindOfFamily(card.Family)
	card.Layers, card.EdgeBytes = len(card.LayerBytes), card.Bytes
	for layer, bytes := range card.LayerBytes {
		if bytes == 0 {
			return cluster.Card{}, unknown("%s lacks the weights of transformer block %d", src.id, layer)
		}
		if card.EdgeBytes -= bytes; layer > 0 {
			card.Cuts = append(card.Cuts, layer)
		}
	}
	if shape := tensors["transformer_blocks.0.attn.to_q.weight"].Shape; len(shape) > 0 {
		card.HiddenSize = shape[0]
	}
	card.UsesCFG = card.Family == cluster.QwenImage || card.Family == cluster.QwenImageEdit
	// Patch steps keep keys and values. An original doubles the tokens, and so does a second prompt.
	card.KVWidth = 2 * card.HiddenSize
	for _, doubles := range []bool{card.Kind == cluster.ImageEditor, card.UsesCFG} {
		if doubles {
			card.KVWidth *= 2
		}
	}
	if err := card.Check(); err != nil {
		return cluster.Card{}, unknownError(err.Error())
	}
	return card, checkFolders(src, card)
}

func transformerTensors(src source, weights []file) (map[string]tensor, error) {
	all := map[string]tensor{}
	var mu sync.Mutex
	return all, readEach(weights, func(f file) error {
		tensors, err := readTensors(src, f) // Of the other networks too, to find a file that is cut short.
		mu.Lock()
		defer mu.Unlock()
		for name, t := range tensors {
			if path.Dir(f.Path) == transformerFolder {
				all[name] = t
			}
		}
		return err
	})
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

// diffusionFamily tells an editing model by its pipeline's class or its name, since it has the same
// tensors as the model that it was trained from.
func diffusionFamily(src source, tensors map[string]tensor) (string, error) {
	var pipeline struct {
		Class string `json:"_class_name"`
	}
	var transformer struct {
		OriginalAtTimeZero bool `json:"zero_cond_t"`
	}
	if err := cmp.Or(readIfThere(src, pipelineFile, &pipeline), readIfThere(src, transformerFolder+"/"+configFile, &transformer)); err != nil {
		return "", err
	}
	has := func(name string) bool { return tensors[name].size() > 0 }
	name := strings.ToLower(pipeline.Class + " " + path.Base(string(src.id)))
	known := []string{"", "FluxPipeline", "FluxKontextPipeline", "QwenImagePipeline", "QwenImageEditPipeline", "QwenImageEditPlusPipeline"}
	flux, qwen := has("x_embedder.weight") && has("context_embedder.weight"), has("img_in.weight") && has("txt_norm.weight")
	switch {
	case !slices.Contains(known, pipeline.Class):
	case transformer.OriginalAtTimeZero: // It has the tensors of 2509, and run as that it would blur its edits.
		return "", unknown("%s sets zero_cond_t, as Qwen-Image-Edit-2511 does, which exo cannot run yet", src.id)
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
	return "", unknown("%s is an image model, but neither FLUX.1 nor Qwen-Image", src.id)
}

func checkFolders(src source, card cluster.Card) error {
	for _, folder := range diffusionFolders {
		pattern := folder + "/*.safetensors"
		if strings.HasPrefix(folder, "tokenizer") {
			pattern = folder + "/*"
		}
		wanted := !card.UsesCFG || !strings.HasSuffix(folder, "_2") // Only FLUX has two text encoders.
		if wanted && !slices.ContainsFunc(src.files, func(f file) bool { return matches(f.Path, []string{pattern}) }) {
			return unknown("%s lacks %s", src.id, pattern)
		}
	}
	return nil
}
