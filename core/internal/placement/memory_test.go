package placement

import (
	"testing"

	"exo/core/cluster"
)

func TestAQuantizedCacheIsCountedWhereItApplies(t *testing.T) {
	const tokens, width, layers = 1 << 15, 4096, 32
	for name, c := range map[string]struct {
		bits, plainWidth int
		plainLayers      []int
		tokenBytes       int64 // in all layers
	}{
		"16 bits":         {16, 0, nil, layers * width * 2},
		"8 bits":          {8, 0, nil, layers * width * 9 / 8},
		"4 bits":          {4, 0, nil, layers * width * 5 / 8},
		"narrow values":   {4, 96, nil, layers * (96*2 + 4000*5/8)},
		"sliding windows": {4, 0, []int{0, 31}, 2*width*2 + 30*width*5/8},
	} {
		card := changed(divisible(), func(card *cluster.Card) { card.PlainKVWidth, card.PlainKVLayers = c.plainWidth, c.plainLayers })
		request := Request{Card: card, Options: cluster.Options{KVBits: c.bits}, Reserves: Reserves{Tokens: tokens}, MinNodes: 2}
		var cache, all, decoded int64
		for _, shard := range mustPlace(t, request, mesh(64, 64)).Shards {
			cache, all = cache+shard.CacheBytes, all+shard.Bytes
			if c.bits < 16 {
				decoded += int64(width-c.plainWidth) * tokens * decodedBytes
			}
		}
		if cache != c.tokenBytes*tokens || all != card.Bytes+cache+decoded {
			t.Errorf("%s: a token takes %d bytes, want %d; all takes %d", name, cache/tokens, c.tokenBytes, all)
		}
		request.Tensor = true
		if half := mustPlace(t, request, mesh(64, 64)).Shards[0].CacheBytes; half < cache/2 || half > cache/2+1 {
			t.Errorf("%s: a tensor rank caches %d bytes of %d", name, half, cache)
		}
	}
}
