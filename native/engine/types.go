package engine

import (
	"fmt"
	"slices"
	"strings"

	"exo/core/cluster"
	"exo/native/python"
)

var modelTypes = strings.Fields(python.ModelTypes)

// CheckLoadable says why no runner could load a model. One of unknown type gets the benefit of the doubt.
func CheckLoadable(listing cluster.CatalogEntry) error {
	switch card := listing.Card; {
	case card.Kind.Diffusion():
	case card.Family != "" && card.Kind != cluster.EmbeddingModel && !slices.Contains(modelTypes, card.Family):
		return fmt.Errorf("%s has the model_type %q, which the mlx-lm in this release of exo cannot load", card.Model, card.Family)
	}
	return nil
}
