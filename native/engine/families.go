package engine

import (
	"fmt"
	"slices"
	"strings"

	"exo/core/cluster"
	"exo/native/python"
)

// WithProvenSplits removes the splits that a card's configuration allows but that no test has verified for
// its family.
func WithProvenSplits(card cluster.Card) cluster.Card {
	if card.Kind.Whole() || (!proven(card, "pipeline") && !card.Kind.Diffusion()) { // chaos/images_test.go covers diffusion models.
		card.Cuts = nil
	}
	if !proven(card, "tensor") {
		card.Dimensions = nil
	}
	card.SupportsTensor = len(card.TensorRanks()) > 0
	return card
}

func proven(card cluster.Card, split string) bool {
	families := python.Families
	if card.Format == cluster.GGUF {
		families = python.GGUFFamilies
	}
	for line := range strings.Lines(families) {
		if fields := strings.Fields(line); len(fields) > 0 && fields[0] == card.Family {
			return slices.Contains(fields[1:], split)
		}
	}
	return false
}

var (
	modelTypes    = strings.Fields(python.ModelTypes)
	architectures = strings.Fields(python.GGUFArchitectures)
)

// CheckLoadable says why no runner could load a model. One whose type is not known passes.
func CheckLoadable(entry cluster.CatalogEntry) error {
	card := entry.Card
	if card.Format == cluster.GGUF {
		if card.Family == "" || slices.Contains(architectures, card.Family) {
			return nil
		}
		return fmt.Errorf("%s has the architecture %q, which the llama.cpp in this release of exo cannot load", card.Model, card.Family)
	}
	if card.Family == "" || card.Kind.Diffusion() || card.Kind.Whole() || slices.Contains(modelTypes, card.Family) {
		return nil
	}
	return fmt.Errorf("%s has the model_type %q, which the mlx-lm in this release of exo cannot load", card.Model, card.Family)
}
