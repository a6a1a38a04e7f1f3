package inspect

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"exo/core/cluster"
	"exo/storage/models/internal/layout"
	"exo/storage/models/internal/manifest"
)

var (
	shardName = regexp.MustCompile(`^(model.*-)(\d+)(-of-)(\d{1,6})\.safetensors$`)

	edgeTensor  = regexp.MustCompile(`(^|\.)(embed_tokens|embed_tokens_per_layer|embed_in|embed_out|embeddings?|\w+_embeddings|wte|wpe|lm_head|output)\.`)
	innerTensor = regexp.MustCompile(`\.\d+\.|vision|visual|audio`)

	floatTypes = map[string]cluster.DType{"F32": cluster.Float32, "F16": cluster.Float16, "BF16": cluster.BFloat16}
)

// isEdge reports whether a tensor belongs to the language model's embedding or LM head.
func isEdge(name string) bool { return edgeTensor.MatchString(name) && !innerTensor.MatchString(name) }

func hasWeights(files []manifest.File) bool {
	return slices.ContainsFunc(files, func(f manifest.File) bool { return layout.Weights.Match(f.Path) })
}

func noWeights(src Source) error {
	return layout.Unknown("%s has no safetensors weights: choose a version of it for MLX, such as mlx-community's", src.ID)
}

// findWeights returns a model's weight files, or says which one is missing.
func findWeights(src Source) ([]manifest.File, error) {
	if isDiffusion(src.Files) {
		return diffusionWeights(src)
	}
	if isAdapter(src.Files) {
		return adapterWeights(src.Files), nil
	}
	if isTower(src.Files) {
		return towerWeights(src.Files), nil
	}
	present := slices.DeleteFunc(slices.Clone(src.Files), func(f manifest.File) bool { return !layout.Weights.Match(f.Path) })
	if f, ok := src.find(layout.WhisperWeights); ok && len(present) == 0 {
		return []manifest.File{f}, nil
	} else if len(present) == 0 {
		return nil, noWeights(src)
	}
	shards, err := readIndex(src)
	if err != nil {
		return nil, err
	}
	// Converted models often keep the original's index, which then names none of their files.
	if !slices.ContainsFunc(present, func(f manifest.File) bool { return shards[f.Path] }) {
		shards = impliedShards(present)
	}
	var files []manifest.File
	for _, name := range slices.Sorted(maps.Keys(shards)) {
		f, ok := src.find(name)
		if !ok {
			return nil, layout.Unknown("%s lacks its weight file %s", src.ID, name)
		}
		files = append(files, f)
	}
	return files, nil
}

// A weightIndex maps each tensor to its file.
type weightIndex struct {
	WeightMap map[string]string `json:"weight_map"`
}

// readIndex returns the set of weight files that the index names.
func readIndex(src Source) (map[string]bool, error) {
	var index weightIndex
	err := src.readJSON(layout.IndexFile, &index)
	shards := map[string]bool{}
	for _, shard := range index.WeightMap {
		if layout.Weights.Match(shard) {
			shards[shard] = true
		}
	}
	return shards, err
}

// impliedShards infers an index from file names: "2-of-3" implies the other two.
func impliedShards(present []manifest.File) map[string]bool {
	shards := map[string]bool{}
	for _, f := range present {
		shards[f.Path] = true
		// Each file requires only its successor, cyclically, which covers them all.
		if parts := shardName.FindStringSubmatch(f.Path); parts != nil {
			number, _ := strconv.Atoi(parts[2])
			count, _ := strconv.Atoi(parts[4])
			next := number%max(count, 1) + 1
			shards[fmt.Sprintf("%s%0*d%s%s.safetensors", parts[1], len(parts[2]), next, parts[3], parts[4])] = true
		}
	}
	return shards
}
