package engine

import (
	"slices"
	"strings"

	"exo/core/cluster"
	"exo/native/python"
)

// WithProvenSplits removes the splits that a card's configuration allows but that no test has verified for
// its family.
func WithProvenSplits(card cluster.Card) cluster.Card {
	if !proven(card.Family, "pipeline") && !card.Kind.Diffusion() { // chaos/images_test.go covers diffusion models.
		card.Cuts = nil
	}
	if !proven(card.Family, "tensor") {
		card.Dimensions = nil
	}
	card.SupportsTensor = len(card.TensorRanks()) > 0
	return card
}

func proven(family, split string) bool {
	for line := range strings.Lines(python.Families) {
		if fields := strings.Fields(line); len(fields) > 0 && fields[0] == family {
			return slices.Contains(fields[1:], split)
		}
	}
	return false
}
