package engine

import (
	"fmt"
	"slices"
	"strings"

	"exo/core/wire"
	"exo/native/python"
)

var modelTypes = strings.Fields(python.ModelTypes)

// CheckLoadable says why no runner could load a model. One of unknown type gets the benefit of the doubt.
func CheckLoadable(listing wire.Listing) error {
	switch card := listing.Card; {
	case card.Draws():
	case card.Family != "" && !card.Embeds && !slices.Contains(modelTypes, card.Family):
		return fmt.Errorf("%s has the model_type %q, which the mlx-lm in this release of exo cannot load", card.Model, card.Family)
	}
	return nil
}
