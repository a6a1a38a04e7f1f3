package models

import (
	"context"
	"maps"
	"slices"
	"time"

	"exo/core/cluster"
)

// towerWait bounds what a hub that is out of reach adds to placing a model that is on disk.
const towerWait = 10 * time.Second

// towerPatterns name the weights in a repository that has only a model's vision tower.
var towerPatterns = []string{"*vision*.safetensors"}

// towerWeights returns none for a model, which may keep a second copy of its tower under such a name.
func towerWeights(files []file) (weights []file) {
	for _, f := range files {
		if matches(f.Path, weightPatterns) || matches(f.Path, vocabularyPatterns) || ofDiffusion(f.Path) {
			return nil
		}
		if matches(f.Path, towerPatterns) {
			weights = append(weights, f)
		}
	}
	return weights
}

func isTower(files []file) bool { return towerWeights(files) != nil }

// towerNames picks a tower's weights from a folder in which a user may keep anything.
func towerNames(dir string) (names []string) {
	files, _, _ := listFolder(dir) // One that cannot be read has none.
	for _, f := range towerWeights(files) {
		names = append(names, f.Path)
	}
	return names
}

func describeTower(src source) (cluster.Card, error) {
	config, err := parseConfig(src)
	if err != nil {
		return cluster.Card{}, err
	}
	if config.object("vision_config") == nil {
		return cluster.Card{}, unknown("%s is no vision tower: its %s has no vision_config", src.id, configFile)
	}
	weights := towerWeights(src.files)
	for _, f := range weights {
		tensors, err := readTensors(src, f)
		if err != nil {
			return cluster.Card{}, err
		}
		if !slices.ContainsFunc(slices.Collect(maps.Keys(tensors)), towerTensor.MatchString) {
			return cluster.Card{}, unknown("%s of %s has no weights of a vision tower", f.Path, src.id)
		}
	}
	return cluster.Card{Model: src.id, Revision: src.revision, Bytes: totalSize(weights), Kind: cluster.VisionTower}, nil
}

// WithTower completes the card of a model whose tower is in another repository. If this node cannot
// get that, the card stays as it is, and the model reads only text.
func (s *Store) WithTower(ctx context.Context, card cluster.Card) cluster.Card {
	if !card.LacksTower() {
		return card
	}
	ctx, cancel := context.WithTimeout(ctx, towerWait)
	defer cancel()
	tower, err := s.Card(ctx, card.TowerRepo)
	if err == nil && s.config.NoDownloads {
		_, err = s.lookUp(tower)
	}
	if err == nil && tower.Kind != cluster.VisionTower {
		err = unknown("%s is a whole model, and not a tower", tower.Model)
	}
	if err != nil {
		s.config.Log.Warn("a model reads only text, for want of its vision tower", "model", card.Model, "error", err)
		return card
	}
	return card.WithTower(tower)
}
