// Package layout says what a model repository looks like: its id, and which of its files exo uses for what.
package layout

import (
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// Well-known names. A diffusion model has a folder for each network, as Diffusers and mflux write them.
const (
	ConfigFile        = "config.json"
	IndexFile         = "model.safetensors.index.json"
	PipelineFile      = "model_index.json"
	AdapterConfigFile = "adapter_config.json"
	TransformerFolder = "transformer"
	PartialSuffix     = ".partial"
	// GapsSuffix names the file that records the missing ranges of a parallel download.
	GapsSuffix = ".gaps" + PartialSuffix
	// DamagedSuffix marks a file that was replaced. It is kept, since it may be a user's work.
	DamagedSuffix = ".damaged"
	// DenseFolders matches those in which an embedding model keeps more weights.
	DenseFolders = "*_Dense"
	// WhisperWeights is the name under which MLX's converter saves that model.
	WhisperWeights = "weights.safetensors"
)

// MaxMetadataBytes bounds what is read into memory: a configuration, an index, a header or an API reply.
const MaxMetadataBytes = 64 << 20

// DiffusionFolders are the subfolders of a diffusion model.
var DiffusionFolders = []string{TransformerFolder, "vae", "text_encoder", "text_encoder_2", "tokenizer", "tokenizer_2"}

// The files of a repository that MLX reads.
var (
	Weights    = Patterns{"model*.safetensors"}
	Vocabulary = Patterns{"tokenizer.json", "vocab.json", "vocab.txt", "*.model", "*.tiktoken"}
	// sentence-transformers keeps a folder for each module of a model.
	moduleSettings  = Patterns{"*_Pooling/config.json", DenseFolders + "/config.json", "*_LogitScore/config.json"}
	otherWeights    = Patterns{DenseFolders + "/model.safetensors", WhisperWeights}
	supportPatterns = slices.Concat(moduleSettings, otherWeights, Patterns{"*.json", "*.txt", "*.jinja", "additional_chat_templates/*.jinja"})
	// Settings are the files that users may edit.
	Settings = slices.Concat(moduleSettings, Patterns{ConfigFile, IndexFile, "*_config.json", "*.jinja"})
	// AdapterWeights are PEFT's name, and mlx-lm's.
	AdapterWeights = Patterns{"adapter_model.safetensors", "adapters.safetensors"}
	// TowerWeights are those of a repository that has only a vision tower.
	TowerWeights      = Patterns{"*vision*.safetensors"}
	diffusionPatterns = Patterns{"*.safetensors", "*.json", "*.model", "*.txt", "*.jinja"}
	// Standard files are the only ones served from a folder without a manifest, which may hold private ones too.
	Standard = slices.Concat(Weights, Vocabulary, moduleSettings, otherWeights, Patterns{
		ConfigFile, IndexFile, "generation_config.json", "hf_quant_config.json",
		"tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "merges.txt", "tekken.json",
		"chat_template.json", "chat_template*.jinja", "additional_chat_templates/*.jinja", "*processor_config.json",
		"modules.json", "sentence_*_config.json", "config_sentence_transformers.json",
	})
	// Training runs and other frameworks leave these among the support files.
	ignoredPatterns = Patterns{".*", "*.bin.index.json", "*.h5.index.json", "*.msgpack.index.json", "*_results.json", "trainer_state.json"}
)

// Patterns are globs for paths in a repository. A * matches no slash.
type Patterns []string

// Match reports whether any pattern matches a path.
func (p Patterns) Match(name string) bool {
	return slices.ContainsFunc(p, func(pattern string) bool {
		ok, _ := path.Match(pattern, name) // The patterns are constants.
		return ok
	})
}

// Needed reports whether exo downloads a path of a repository. It is false for any path that escapes the
// folder.
func Needed(name string) bool {
	return filepath.IsLocal(name) && !strings.ContainsAny(name, "\\\x00") && !ignoredPatterns.Match(name) &&
		(Weights.Match(name) || Vocabulary.Match(name) || supportPatterns.Match(name) ||
			TowerWeights.Match(name) || AdapterWeights.Match(name) || OfDiffusion(name))
}

// OfDiffusion reports whether a path is a file in one of a diffusion model's subfolders.
func OfDiffusion(name string) bool {
	folder, rest, _ := strings.Cut(name, "/")
	return slices.Contains(DiffusionFolders, folder) && diffusionPatterns.Match(rest) && !ignoredPatterns.Match(rest)
}
