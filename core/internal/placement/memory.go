package placement

import (
	"cmp"
	"slices"

	"exo/core/cluster"
)

const (
	usualTokens = 4096
	// runnerBytes is what Python, MLX and a tokenizer take.
	runnerBytes = 256 << 20
	// A step processes chunkTokens tokens. For each, it holds numbersPerChannel activations per hidden
	// channel, since the MLP is several times as wide as the model.
	numbersPerChannel, chunkTokens = 16, 512
	// An embedding model or a reranker takes up to pooledTokens at once.
	pooledTokens = 8192
	// Whisper encodes 30 s as windowPositions, and its layers keep float32 keys and values for them.
	// speechBytes is for the libraries that decode audio and align words.
	windowPositions, speechBytes = 1500, 256 << 20
	// A step decodes one layer of a quantized cache at a time, to float32 and from there to 16 bits.
	decodedBytes = 4 + 2
)

// Reserves are the memory that each shard needs besides its weights.
type Reserves struct {
	// Tokens is how much context its KV cache holds.
	Tokens int
	// Working is the runner itself, and the buffers of one step.
	Working int64
	// Leading is the extra memory of rank 0.
	Leading int64
	// Outputs is the part of Working for the hidden states that a stage keeps, to rebuild the next one's cache.
	Outputs int64
}

// UsualReserves returns the reserves for a context length, or for the default one if that is zero.
func UsualReserves(card cluster.Card, tokens int) Reserves {
	if card.Kind.Diffusion() {
		return diffusionReserves(card)
	}
	r := Reserves{Tokens: cmp.Or(tokens, usualTokens), Working: runnerBytes + int64(card.HiddenSize)*stepTokens(card)*numbersPerChannel*4}
	if card.Kind == cluster.SpeechModel {
		r.Working += speechBytes + int64(card.Layers)*int64(card.HiddenSize)*windowPositions*2*4
	}
	if card.Kind.Generative() {
		r.Outputs = int64(card.HiddenSize) * 4 * int64(min(r.Tokens, cmp.Or(card.ContextLength, r.Tokens)))
		r.Working += r.Outputs
	}
	return r
}

// stepTokens is how many positions one step processes. Only language models work in chunks.
func stepTokens(card cluster.Card) int64 {
	switch {
	case card.Kind.Pools():
		return int64(min(max(card.ContextLength, chunkTokens), pooledTokens))
	case card.Kind == cluster.SpeechModel:
		return windowPositions
	}
	return chunkTokens
}

// A meter computes the memory of ranges of a model's layers.
type meter struct {
	card     cluster.Card
	reserves Reserves
	// weights[i] is the bytes in the layers before i.
	weights []int64
	// tokenBytes[i] is what one token takes in the caches of the layers before i.
	tokenBytes []int64
}

func newMeter(card cluster.Card, reserves Reserves, kvBits int) meter {
	each := card.LayerBytes
	rest := card.Bytes - card.EdgeBytes
	for _, bytes := range each {
		rest -= min(max(bytes, 0), card.Bytes)
	}
	if len(each) != card.Layers || rest < 0 || slices.Min(each) < 0 {
		each, rest = make([]int64, card.Layers), card.Bytes-card.EdgeBytes
	}
	weights, known := make([]int64, card.Layers+1), int64(0)
	for i, bytes := range each {
		known += bytes
		weights[i+1] = known + rest*int64(i+1)/int64(card.Layers)
	}
	m := meter{card, reserves, weights, make([]int64, card.Layers+1)}
	if card.Kind.Whole() {
		return m
	}
	for i := range card.Layers {
		m.tokenBytes[i+1] = m.tokenBytes[i] + card.KVBytes(i, kvBits)
	}
	if m.tokenBytes[card.Layers] < int64(card.Layers)*card.KVBytes(0, cluster.PlainKVBits) {
		m.reserves.Working += int64(card.KVWidth-card.PlainKVWidth) * decodedBytes * int64(m.contextTokens())
	}
	return m
}

func (m meter) contextTokens() int {
	return min(m.reserves.Tokens, cmp.Or(m.card.ContextLength, m.reserves.Tokens))
}

// cache returns the KV cache of layers [0, layer).
func (m meter) cache(layer int) int64 { return m.tokenBytes[layer] * int64(m.contextTokens()) }

// before returns the memory of layers [0, layer), with their KV cache.
func (m meter) before(layer int) int64 { return m.weights[layer] + m.cache(layer) }

// fixed returns what a stage takes whatever its layers.
func (m meter) fixed(first bool) int64 {
	switch {
	case first:
		return m.reserves.Working + m.card.EdgeBytes + m.reserves.Leading
	case m.card.EdgesEverywhere:
		return m.reserves.Working + m.card.EdgeBytes
	}
	return m.reserves.Working
}

// stage returns the shard of a pipeline that has layers [start, end).
func (m meter) stage(start, end int) cluster.Shard {
	return cluster.Shard{StartLayer: start, EndLayer: end, Bytes: m.fixed(start == 0) + m.before(end) - m.before(start), CacheBytes: m.reserves.Outputs + m.cache(end) - m.cache(start)}
}

// draftShard returns what the draft model, if there is one, adds to rank 0.
func (r Request) draftShard() cluster.Shard {
	if r.Draft == nil {
		return cluster.Shard{}
	}
	return newMeter(*r.Draft, Reserves{Tokens: r.Tokens}, r.CacheBits()).stage(0, r.Draft.Layers)
}
