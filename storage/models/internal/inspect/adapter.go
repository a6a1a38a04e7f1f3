package inspect

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"exo/core/cluster"
	"exo/storage/models/internal/layout"
	"exo/storage/models/internal/manifest"
)

// maxAdapterBytes bounds an adapter, which every rank is sent.
const maxAdapterBytes = 1 << 30

var (
	// The runner's adapters/files.py reads the same names.
	loraTensor = regexp.MustCompile(`^(?:(?:base_model|model|language_model|text_model|transformer|backbone)\.)*(?:layers|h)\.\d+\..+\.lora_[AaBb](?:\.weight)?$`)
	// cachedRepo matches a folder of Hugging Face's cache, or of exo's own.
	cachedRepo = regexp.MustCompile(`(?:^|/)(?:models--)?(\w[\w.-]*?)--(\w[\w.-]*)(?:/snapshots/\w+)?$`)
	// plainInits are the ways of initializing an adapter that leave the model's own weights alone. PEFT keeps
	// adding ones that do not, and their files look the same.
	plainInits = []string{"", "gaussian", "eva", "orthogonal", "mica", "nora"}
)

// adapterConfig has PEFT's settings, and then mlx-lm's.
type adapterConfig struct {
	Base        string `json:"base_model_name_or_path"`
	PEFTType    string `json:"peft_type"`
	DoRA        bool   `json:"use_dora"`
	Init        any    `json:"init_lora_weights"`
	Invocation  []int  `json:"alora_invocation_tokens"`
	Replication []any  `json:"layer_replication"`

	Model        string `json:"model"`
	FineTuneType string `json:"fine_tune_type"`
}

// adapterWeights returns the one file of an adapter. It returns none for a whole model, which may keep its
// adapter beside the merged weights.
func adapterWeights(files []manifest.File) []manifest.File {
	_, configured := manifest.Find(files, layout.AdapterConfigFile)
	if !configured || slices.ContainsFunc(files, func(f manifest.File) bool { return layout.Weights.Match(f.Path) }) {
		return nil
	}
	for _, name := range layout.AdapterWeights {
		if f, ok := manifest.Find(files, name); ok {
			return []manifest.File{f}
		}
	}
	return nil
}

func isAdapter(files []manifest.File) bool { return adapterWeights(files) != nil }

func describeAdapter(src Source) (cluster.Card, error) {
	var config adapterConfig
	if err := src.readJSON(layout.AdapterConfigFile, &config); err != nil {
		return cluster.Card{}, err
	}
	weights := adapterWeights(src.Files)[0]
	if variant := config.variant(); variant != "" {
		return cluster.Card{}, layout.Unknown("%s is no plain LoRA adapter, but %.40s: merge it into its base model", src.ID, variant)
	} else if weights.Size > maxAdapterBytes {
		return cluster.Card{}, layout.Unknown("%s of %s is over an adapter's limit of 1 GiB: merge it into its base model", weights.Path, src.ID)
	}
	tensors, err := readTensors(src, weights)
	if err != nil {
		return cluster.Card{}, err
	}
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		if !loraTensor.MatchString(name) {
			return cluster.Card{}, layout.Unknown("%s changes more than the layers' projections, as with %.200s: merge it into its base model", src.ID, name)
		}
	}
	return cluster.Card{Model: src.ID, Kind: cluster.LoRAAdapter, Revision: src.Revision, Bytes: weights.Size, Base: baseOf(cmp.Or(config.Base, config.Model))}, nil
}

// variant names what the adapter does beyond adding a low-rank product, if anything.
func (c adapterConfig) variant() string {
	init, _ := c.Init.(string) // True and false are plain too.
	switch kind := cmp.Or(c.PEFTType, c.FineTuneType, "lora"); {
	case !strings.EqualFold(kind, "lora"):
		return kind
	case c.DoRA:
		return "DoRA"
	case len(c.Invocation) > 0:
		return "an activated one"
	case len(c.Replication) > 0:
		return "one that repeats layers"
	case !slices.Contains(plainInits, strings.ToLower(init)):
		return strings.ToLower(init)
	}
	return ""
}

// baseOf reads a repository's name, or the path of a folder on the computer that trained the adapter.
func baseOf(name string) cluster.ModelID {
	name = strings.TrimRight(strings.ReplaceAll(name, `\`, "/"), "/")
	if match := cachedRepo.FindStringSubmatch(name); match != nil {
		name = match[1] + "/" + match[2]
	} else if strings.Count(name, "/") != 1 || strings.ContainsAny(name[:1], "./~") {
		name = cluster.LocalOwner + "/" + path.Base(name)
	}
	if layout.CheckID(name) != nil {
		return ""
	}
	return cluster.ModelID(name)
}
