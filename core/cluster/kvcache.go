package cluster

import (
	"cmp"
	"fmt"
	"slices"
)

const (
	// PlainKVBits is the size of each element of a KV cache that is not quantized.
	PlainKVBits = 16
	// KVGroup elements of a quantized cache share a scale and a bias, which take a bit an element.
	KVGroup = 32
)

// CheckKVBits returns an error, which follows the option's name, unless a KV cache can have this many bits.
func CheckKVBits(bits int) error {
	if bits != 4 && bits != 8 && bits != PlainKVBits {
		return fmt.Errorf("must be 4, 8 or 16, not %d", bits)
	}
	return nil
}

// CacheBits returns the bits of the KV cache, whether or not they were asked for.
func (o Options) CacheBits() int { return cmp.Or(o.KVBits, PlainKVBits) }

// CheckCache returns an error if the model cannot have a KV cache of these bits.
func (o Options) CheckCache(card Card) error {
	if err := CheckKVBits(o.CacheBits()); err != nil {
		return fmt.Errorf("the bits of a KV cache %w", err)
	}
	if o.CacheBits() != PlainKVBits && (card.Kind.Whole() || card.Kind.Diffusion()) {
		return fmt.Errorf("%s generates no text, so it has no KV cache to hold in %d bits", card.Model, o.KVBits)
	}
	return nil
}

// KVBytes returns what one token takes in a layer's cache of this many bits.
func (c Card) KVBytes(layer, bits int) int64 {
	width, plain := int64(c.KVWidth), int64(c.PlainKVWidth)
	if _, stays := slices.BinarySearch(c.PlainKVLayers, layer); stays || bits == PlainKVBits {
		plain = width
	}
	return (plain*PlainKVBits + (width-plain)*int64(bits+1) + 7) / 8
}
