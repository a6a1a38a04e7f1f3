package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// Limits on a card, far above any real model. They keep placement's arithmetic within 64 bits.
const (
	MaxLayers     = 1 << 12
	MaxContext    = 1 << 24
	maxModelBytes = 1 << 46
	maxKVWidth    = 1 << 24
	maxDimension  = 1 << 30
)

// Check returns an error if the card cannot describe a model that runs.
func (c Card) Check() error {
	switch {
	case c.Model == "":
		return errors.New("the card names no model")
	case c.Kind == LoRAAdapter:
		return fmt.Errorf(`%s is a LoRA adapter, which is never loaded by itself: after "exo pull %[1]s", name it as a request's model`, c.Model)
	case c.Kind == VisionTower:
		return fmt.Errorf("%s is only a vision tower: run the model that it belongs to", c.Model)
	case !c.Kind.Diffusion() && !c.Kind.Generative() && !c.Kind.Whole():
		return fmt.Errorf("%s is of the unknown kind %.20q", c.Model, c.Kind)
	case c.Format != Safetensors && c.Format != GGUF:
		return fmt.Errorf("%s has weights in the format %.20q, which no engine loads", c.Model, c.Format)
	case c.Layers < 1 || c.Layers > MaxLayers:
		return fmt.Errorf("%s cannot have %d layers", c.Model, c.Layers)
	case c.Bytes < 1 || c.Bytes > maxModelBytes || c.EdgeBytes < 0 || c.EdgeBytes > c.Bytes:
		return fmt.Errorf("%s cannot have %d bytes of weights, %d outside its layers", c.Model, c.Bytes, c.EdgeBytes)
	case c.HiddenSize < 0 || c.HiddenSize > maxDimension:
		return fmt.Errorf("%s cannot have %d channels", c.Model, c.HiddenSize)
	case c.KVWidth < 0 || c.KVWidth > maxKVWidth || c.ContextLength < 0:
		return fmt.Errorf("%s cannot cache %d numbers a layer for %d tokens", c.Model, c.KVWidth, c.ContextLength)
	case c.PlainKVWidth < 0 || c.PlainKVWidth > c.KVWidth || !slices.IsSorted(c.PlainKVLayers):
		return fmt.Errorf("%s has an impossible description of its KV cache", c.Model)
	}
	previous := 0
	for _, cut := range c.Cuts {
		if cut <= previous || cut >= c.Layers {
			return fmt.Errorf("%s cannot be cut at layer %d", c.Model, cut)
		}
		previous = cut
	}
	for _, d := range c.Dimensions {
		if d.Size < 1 || d.Size > maxDimension || d.Group < 1 || d.Size%d.Group != 0 {
			return fmt.Errorf("%s cannot have %d %s in groups of %d", c.Model, d.Size, d.Name, d.Group)
		}
	}
	return nil
}

// Check returns an error if no cluster could serve the card with these options.
func (o Options) Check(card Card) error {
	if o.Context < 0 || o.Context > MaxContext {
		return fmt.Errorf("a context of %d tokens is out of range", o.Context)
	}
	if o.Limited && card.ContextLength > 0 && o.Context > card.ContextLength {
		return fmt.Errorf("%s has a context of %d tokens, so it cannot be given one of %d", card.Model, card.ContextLength, o.Context)
	}
	if card.Format == GGUF && (o.Tensor || o.RDMA) {
		return fmt.Errorf("%s is a GGUF model, which splits only into a pipeline over TCP: tensor splits and RDMA need MLX", card.Model)
	}
	if err := cmp.Or(card.Check(), o.CheckCache(card)); err != nil || o.Draft == nil {
		return err
	}
	if o.Draft.Format != card.Format {
		return fmt.Errorf("%s cannot draft for %s: one is a GGUF model and the other is not", o.Draft.Model, card.Model)
	}
	if o.Draft.Vocabulary != card.Vocabulary {
		return fmt.Errorf("%s cannot draft for %s: its vocabulary has %d tokens, not %d",
			o.Draft.Model, card.Model, o.Draft.Vocabulary, card.Vocabulary)
	}
	return o.Draft.Check()
}
