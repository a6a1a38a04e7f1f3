package models

import (
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"exo/core/cluster"
)

var (
	idPattern     = regexp.MustCompile(`^(\w([\w.-]{0,94}\w)?/)?\w([\w.-]{0,94}\w)?$`)
	commitPattern = regexp.MustCompile(`^[0-9a-f]{40}$`)
)

// CheckID refuses what cannot name a repository on the hub. An id that passes names one folder
// directly inside a root, and no other id names that folder.
func CheckID(id string) error {
	if !idPattern.MatchString(id) || strings.Contains(id, "--") || strings.Contains(id, "..") {
		return unknown("%q is not a model id: write owner/name, as in mlx-community/Qwen3-0.6B-4bit", id)
	}
	return nil
}

func (r root) folderOf(id cluster.ModelID) string {
	name := strings.ReplaceAll(string(id), "/", "--")
	if r.hubCache {
		return snapshotIn(filepath.Join(r.dir, hubCachePrefix+name))
	}
	return filepath.Join(r.dir, name)
}

func (r root) idOfFolder(name string) (cluster.ModelID, bool) {
	ok := true
	if r.hubCache {
		name, ok = strings.CutPrefix(name, hubCachePrefix)
	}
	id := strings.Replace(name, "--", "/", 1)
	return cluster.ModelID(id), ok && CheckID(id) == nil
}

const (
	configFile    = "config.json"
	indexFile     = "model.safetensors.index.json"
	partialSuffix = ".partial"

	poolingPattern = "*_Pooling/config.json"
)

// The files of a repository that MLX reads. No pattern's * matches a slash.
var (
	weightPatterns     = []string{"model*.safetensors"}
	vocabularyPatterns = []string{"tokenizer.json", "vocab.json", "vocab.txt", "*.model", "*.tiktoken"}
	supportPatterns    = []string{"*.json", "*.txt", "*.jinja", "additional_chat_templates/*.jinja", poolingPattern}
	settingsPatterns   = []string{configFile, indexFile, "*_config.json", "*.jinja", poolingPattern}
	// ownPatterns are all that leaves a folder without a manifest, where a user may keep anything.
	ownPatterns = slices.Concat(weightPatterns, vocabularyPatterns, []string{
		configFile, indexFile, "generation_config.json", "hf_quant_config.json",
		"tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "merges.txt", "tekken.json",
		"chat_template.json", "chat_template*.jinja", "additional_chat_templates/*.jinja", "*processor_config.json",
		"modules.json", "sentence_*_config.json", "config_sentence_transformers.json", poolingPattern,
	})
	// Training runs and other frameworks leave these among the support files.
	clutterPatterns = []string{".*", "*.bin.index.json", "*.h5.index.json", "*.msgpack.index.json", "*_results.json", "trainer_state.json"}
)

func matches(name string, patterns []string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		ok, _ := path.Match(pattern, name) // The patterns are constants.
		return ok
	})
}

// needed reports whether a path in a repository is of use. None that leaves the folder is.
func needed(name string) bool {
	return filepath.IsLocal(name) && !strings.ContainsAny(name, "\\\x00") && !matches(name, clutterPatterns) &&
		(matches(name, weightPatterns) || matches(name, vocabularyPatterns) || matches(name, supportPatterns) ||
			matches(name, towerPatterns) || ofDiffusion(name))
}
