package inspect

import (
	"path"
	"slices"

	"exo/storage/models/internal/layout"
	"exo/storage/models/internal/manifest"
)

// SelectFiles drops the files that only another kind of model needs. For example, a diffusion model's
// repository may repeat all its weights in one top-level file.
func SelectFiles(files []manifest.File) []manifest.File {
	diffusion, tower, usual := isDiffusion(files), isTower(files), hasWeights(files)
	adapter := adapterWeights(files)
	return slices.DeleteFunc(files, func(f manifest.File) bool {
		if f.Path == layout.WhisperWeights {
			return usual || diffusion
		}
		if layout.TowerWeights.Match(f.Path) && !layout.Weights.Match(f.Path) {
			return !tower
		}
		if layout.AdapterWeights.Match(f.Path) {
			return !slices.Contains(adapter, f)
		}
		if diffusion {
			return layout.Weights.Match(f.Path)
		}
		return layout.OfDiffusion(f.Path)
	})
}

// KindFiles returns the files that only a diffusion model, an adapter or a standalone vision tower has.
func KindFiles(files []manifest.File) []manifest.File {
	if config, _ := manifest.Find(files, layout.AdapterConfigFile); isAdapter(files) {
		return append(adapterWeights(files), config)
	}
	if !isDiffusion(files) {
		return towerWeights(files)
	}
	return slices.DeleteFunc(slices.Clone(files), func(f manifest.File) bool { return f.Path != layout.PipelineFile && !layout.OfDiffusion(f.Path) })
}

// isDiffusion looks for the transformer folder, which no language model has.
func isDiffusion(files []manifest.File) bool {
	return slices.ContainsFunc(files, func(f manifest.File) bool {
		return path.Dir(f.Path) == layout.TransformerFolder && layout.OfDiffusion(f.Path)
	})
}

func isTower(files []manifest.File) bool { return towerWeights(files) != nil }

// towerWeights returns the weights of a standalone vision tower. It returns none for a whole model, which
// may keep a second copy of its tower under such a name.
func towerWeights(files []manifest.File) (weights []manifest.File) {
	for _, f := range files {
		if layout.Weights.Match(f.Path) || layout.Vocabulary.Match(f.Path) || layout.OfDiffusion(f.Path) {
			return nil
		}
		if layout.TowerWeights.Match(f.Path) {
			weights = append(weights, f)
		}
	}
	return weights
}
