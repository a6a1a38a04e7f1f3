package engine

import (
	"slices"
	"strings"

	"exo/core/wire"
	"exo/native/python"
)

// LegalCuts returns the layers, ascending, at which a pipeline stage other than the first may
// begin. It is empty for a family that no test has shown to give the same answers when split.
func LegalCuts(card wire.Card) []int {
	if !slices.Contains(strings.Fields(python.PipelineFamilies), card.Family) {
		return nil
	}
	var cuts []int
	for layer := 1; layer < card.Layers; layer++ {
		cuts = append(cuts, layer)
	}
	return cuts
}
