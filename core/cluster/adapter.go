package cluster

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"exo/core/inference"
)

// LoRAAdapter is the kind of a fine-tune that is applied to its base model for single requests. It is
// downloaded like a model, but cannot be placed.
const LoRAAdapter Kind = "adapter"

// LocalOwner owns the models that came from a folder, and not from the hub.
const LocalOwner = "local"

var (
	// converters publish others' models under the same name, with a suffix for the precision.
	converters = []string{"mlx-community", "lmstudio-community", "unsloth", LocalOwner}
	precision  = regexp.MustCompile(`(-(\d+bit|bf16|fp16|mxfp4|mlx|dwq|bnb|unsloth))+$`)
)

// Adapts reports whether a model is an adapter's base, at any precision.
func (c Card) Adapts(model Card) bool {
	owner, name := unquantized(c.Base)
	itsOwner, itsName := unquantized(model.Model)
	sameWeights := owner == itsOwner || slices.Contains(converters, owner) || slices.Contains(converters, itsOwner)
	return model.Kind.Generative() && model.Format == Safetensors && name == itsName && sameWeights
}

func unquantized(id ModelID) (owner, name string) {
	owner, name, _ = strings.Cut(strings.ToLower(string(id)), "/")
	return owner, precision.ReplaceAllString(cmp.Or(name, owner), "")
}

// AsAdapter returns how a prompt names the card's adapter.
func (c Card) AsAdapter() *inference.Adapter {
	return &inference.Adapter{Model: string(c.Model), Revision: c.Revision, Stamp: c.Stamp}
}

// AdapterCard is the reverse of [Card.AsAdapter], as far as a download needs.
func AdapterCard(a inference.Adapter) Card {
	return Card{Model: ModelID(a.Model), Kind: LoRAAdapter, Revision: a.Revision, Stamp: a.Stamp}
}
