// Package inspect turns a model's config.json and safetensors headers, or its GGUF headers, into a
// [cluster.Card]. It reads through a [Source], so it works the same on a folder and on the hub.
package inspect

import (
	"slices"

	"exo/core/cluster"
	"exo/storage/models/internal/layout"
	"exo/storage/models/internal/manifest"
)

// Card makes a model's card.
func Card(src Source) (cluster.Card, error) {
	if isDiffusion(src.Files) {
		return describeDiffusion(src)
	}
	if isAdapter(src.Files) {
		return describeAdapter(src)
	}
	if isTower(src.Files) {
		return describeTower(src)
	}
	config, err := readConfig(src)
	if err != nil {
		return cluster.Card{}, err
	}
	weights, err := findWeights(src)
	if err != nil {
		return cluster.Card{}, err
	}
	if !slices.ContainsFunc(src.Files, func(f manifest.File) bool { return layout.Vocabulary.Match(f.Path) }) {
		return cluster.Card{}, layout.Unknown("%s has no tokenizer", src.ID)
	}
	sizes, err := sumTensors(src, weights)
	if err != nil {
		return cluster.Card{}, err
	}
	card := config.card(sizes.dtype())
	card.Model, card.Revision, card.Bytes = src.ID, src.Revision, manifest.TotalSize(weights)
	if config.hasVisionTower(sizes) {
		card.Kind = cluster.MultimodalModel
	}
	sizes.fillCard(&card, config.languageModel())
	if config.embeds(src) {
		card, err = asEncoder(card, src)
	} else {
		card.Thinks, err = thinks(src)
	}
	if err != nil {
		return cluster.Card{}, err
	}
	if err := card.Check(); err != nil {
		return cluster.Card{}, layout.Unknown("%v: check its %s", err, layout.ConfigFile)
	}
	return card, nil
}
