package models

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"exo/core/cluster"
)

var (
	shardName = regexp.MustCompile(`^(model.*-)(\d+)(-of-)(\d{1,6})\.safetensors$`)

	edgeTensor  = regexp.MustCompile(`(^|\.)(embed_tokens|embed_tokens_per_layer|embed_in|embed_out|embeddings?|\w+_embeddings|wte|wpe|lm_head|output)\.`)
	innerTensor = regexp.MustCompile(`\.\d+\.|vision|visual|audio`)

	floatTypes = map[string]cluster.DType{"F32": cluster.Float32, "F16": cluster.Float16, "BF16": cluster.BFloat16}
)

// isEdge reports whether a tensor belongs to the language model's embedding or head.
func isEdge(name string) bool { return edgeTensor.MatchString(name) && !innerTensor.MatchString(name) }

// findWeights returns a model's weight files, or says which one is missing.
func findWeights(src source) ([]file, error) {
	if isDiffusion(src.files) {
		return diffusionWeights(src)
	}
	if isTower(src.files) {
		return towerWeights(src.files), nil
	}
	present := slices.DeleteFunc(slices.Clone(src.files), func(f file) bool { return !matches(f.Path, weightPatterns) })
	if len(present) == 0 {
		return nil, unknown("%s has no safetensors weights: choose a version of it for MLX, such as mlx-community's", src.id)
	}
	shards, err := readIndex(src)
	if err != nil {
		return nil, err
	}
	// Converted models often keep the original's index, which then names none of their files.
	if !slices.ContainsFunc(present, func(f file) bool { return shards[f.Path] }) {
		shards = impliedShards(present)
	}
	var files []file
	for _, name := range slices.Sorted(maps.Keys(shards)) {
		f, ok := src.find(name)
		if !ok {
			return nil, unknown("%s lacks its weight file %s", src.id, name)
		}
		files = append(files, f)
	}
	return files, nil
}

// readIndex returns the set of weight files that the index names.
func readIndex(src source) (map[string]bool, error) {
	f, ok := src.find(indexFile)
	if !ok {
		return nil, nil
	}
	data, err := src.readText(f)
	if err != nil {
		return nil, err
	}
	var index struct {
		WeightMap map[string]string `json:"weight_map"`
	}
	if err := json.Unmarshal(data, &index); err != nil {
		return nil, unknown("%s of %s is not valid: %v", indexFile, src.id, err)
	}
	shards := map[string]bool{}
	for _, shard := range index.WeightMap {
		if matches(shard, weightPatterns) {
			shards[shard] = true
		}
	}
	return shards, nil
}

// impliedShards stands in for an index: a file named "2-of-3" implies the other two.
func impliedShards(present []file) map[string]bool {
	shards := map[string]bool{}
	for _, f := range present {
		shards[f.Path] = true
		// Asking only for the next is enough, since the numbers go round.
		if parts := shardName.FindStringSubmatch(f.Path); parts != nil {
			number, _ := strconv.Atoi(parts[2])
			count, _ := strconv.Atoi(parts[4])
			next := number%max(count, 1) + 1
			shards[fmt.Sprintf("%s%0*d%s%s.safetensors", parts[1], len(parts[2]), next, parts[3], parts[4])] = true
		}
	}
	return shards
}
