// Package inspect turns a model's config.json and safetensors headers, or its GGUF headers, into a
// [cluster.Card]. It reads through a [Source], so it works the same on a folder and on the hub.
package inspect

import (
	"cmp"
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
	config, err := parseConfig(src)
	if err != nil {
		return cluster.Card{}, err
	}
	if config.text("model_type") == whisper {
		return config.describeSpeech(src)
	}
	kind, err := config.poolingKind(src)
	if err := cmp.Or(err, config.check(src, kind)); err != nil {
		return cluster.Card{}, err
	}
	if !hasWeights(src.Files) {
		return cluster.Card{}, noWeights(src)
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
	if kind.Pools() {
		card, err = config.asPooling(card, kind, src)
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
