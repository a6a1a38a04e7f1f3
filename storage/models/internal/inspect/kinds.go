package inspect

import (
	"path"
	"slices"

	"exo/storage/models/internal/layout"
	"exo/storage/models/internal/manifest"
)

// SelectFiles leaves out what only another kind of model needs. An image model's repository may
// hold all its weights a second time, in one file at the top.
func SelectFiles(files []manifest.File) []manifest.File {
	diffusion, tower := isDiffusion(files), isTower(files)
	return slices.DeleteFunc(files, func(f manifest.File) bool {
		if layout.TowerWeights.Match(f.Path) && !layout.Weights.Match(f.Path) {
			return !tower
		}
		if diffusion {
			return layout.Weights.Match(f.Path)
		}
		return layout.OfDiffusion(f.Path)
	})
}

// KindFiles returns the files that only a diffusion model or a standalone vision tower has.
func KindFiles(files []manifest.File) []manifest.File {
	if !isDiffusion(files) {
		return towerWeights(files)
	}
	return slices.DeleteFunc(slices.Clone(files), func(f manifest.File) bool { return f.Path != layout.PipelineFile && !layout.OfDiffusion(f.Path) })
}

// isDiffusion goes by the transformer's folder, which no language model has.
func isDiffusion(files []manifest.File) bool {
	return slices.ContainsFunc(files, func(f manifest.File) bool {
		return path.Dir(f.Path) == layout.TransformerFolder && layout.OfDiffusion(f.Path)
	})
}

func isTower(files []manifest.File) bool { return towerWeights(files) != nil }

// towerWeights returns none for a model, which may keep a second copy of its tower under such a name.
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
