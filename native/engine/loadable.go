package engine

import (
	"fmt"
	"slices"
	"strings"

	"exo/core/cluster"
	"exo/native/python"
)

var modelTypes = strings.Fields(python.ModelTypes)

// CheckLoadable says why no runner could load a model. One whose type is not known passes.
func CheckLoadable(entry cluster.CatalogEntry) error {
	card := entry.Card
	if card.Family == "" || card.Kind.Diffusion() || card.Kind == cluster.EmbeddingModel || slices.Contains(modelTypes, card.Family) {
		return nil
	}
	return fmt.Errorf("%s has the model_type %q, which the mlx-lm in this release of exo cannot load", card.Model, card.Family)
}
