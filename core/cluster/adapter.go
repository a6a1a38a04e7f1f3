package cluster

import (
	"slices"
	"strings"

	"exo/core/inference"
)

// LoRAAdapter is the kind of a fine-tune that is applied to its base model for single requests. It is
// downloaded like a model, but cannot be placed.
const LoRAAdapter Kind = "adapter"

// converters publish others' models under the same name, with a suffix for the precision.
var converters = []string{"mlx-community", "lmstudio-community", "unsloth", LocalOwner}

// Adapts reports whether a model is an adapter's base, at any precision.
func (c Card) Adapts(model Card) bool {
	owner, name := unquantized(c.Base)
	itsOwner, itsName := unquantized(model.Model)
	sameWeights := strings.EqualFold(owner, itsOwner) || slices.Contains(converters, owner) || slices.Contains(converters, itsOwner)
	return model.Kind.Generative() && model.Format == Safetensors && strings.EqualFold(name, itsName) && sameWeights
}

// AsAdapter returns how a prompt names the card's adapter.
func (c Card) AsAdapter() *inference.Adapter {
	return &inference.Adapter{Model: string(c.Model), Revision: c.Revision, Stamp: c.Stamp}
}

// AdapterCard is the reverse of [Card.AsAdapter], as far as a download needs.
func AdapterCard(a inference.Adapter) Card {
	return Card{Model: ModelID(a.Model), Kind: LoRAAdapter, Revision: a.Revision, Stamp: a.Stamp}
}
