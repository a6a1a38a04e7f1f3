package cluster

import "exo/core/inference"

// A Card is what the cluster needs to know about a model. It is encoded as an [encodedCard].
type Card struct {
	Model  ModelID `cbor:"1,keyasint"`
	Kind   Kind    `cbor:"34,keyasint,omitempty"`
	Format Format  `cbor:"35,keyasint,omitempty"`
	// Revision is the hub commit that every node fetches. It is empty for a plain local folder.
	Revision string `cbor:"2,keyasint,omitempty"`
	// Family is the model_type of config.json, or a GGUF file's architecture.
	Family string `cbor:"3,keyasint,omitempty"`
	// Quantization is a label, such as "4bit", "bf16" or "Q4_K_M".
	Quantization string `cbor:"4,keyasint,omitempty"`
	// DType is the type that the model computes in on a GPU; empty if unknown.
	DType DType `cbor:"5,keyasint,omitempty"`
	// Bytes is the size of all weights. EdgeBytes is the part outside the layers: the embedding and the LM
	// head.
	Bytes     int64 `cbor:"6,keyasint"`
	EdgeBytes int64 `cbor:"7,keyasint,omitempty"`
	// KVWidth is the number of KV cache elements per layer and token, keys and values together.
	KVWidth        int  `cbor:"8,keyasint,omitempty"`
	Layers         int  `cbor:"9,keyasint"`
	HiddenSize     int  `cbor:"10,keyasint,omitempty"`
	KVHeads        int  `cbor:"11,keyasint,omitempty"`
	ContextLength  int  `cbor:"12,keyasint,omitempty"`
	SupportsTensor bool `cbor:"13,keyasint,omitempty"`
	// Cuts are the layers, ascending, at which a pipeline stage other than the first may begin.
	Cuts []int `cbor:"14,keyasint,omitempty"`
	// Dimensions are the sizes that tensor parallelism must divide. Without any, it is not supported.
	Dimensions []Dimension `cbor:"15,keyasint,omitempty"`
	// EdgesEverywhere says that every layer reads the embeddings, so that every stage holds them.
	EdgesEverywhere bool `cbor:"16,keyasint,omitempty"`
	Vocabulary      int  `cbor:"17,keyasint,omitempty"`
	// Thinks says that the model's chat template supports reasoning.
	Thinks bool `cbor:"19,keyasint,omitempty"`
	// LayerBytes has the size of each layer's weights, if they differ.
	LayerBytes []int64 `cbor:"20,keyasint,omitempty"`
	// UnreadBytes is the size of the experts that one token does not activate.
	UnreadBytes int64 `cbor:"21,keyasint,omitempty"`
	// ExpertBytes is the size of all routed experts, if it is known.
	ExpertBytes int64 `cbor:"80,keyasint,omitempty"`
	// LookupBytes is the part of EdgeBytes that a decode step does not read in full, such as an untied
	// embedding.
	LookupBytes int64 `cbor:"22,keyasint,omitempty"`
	// Backends, if set, are the only ones on which MLX can run the model.
	Backends []Backend `cbor:"23,keyasint,omitempty"`
	// UsesCFG marks classifier-free guidance, whose two branches can run on separate nodes.
	UsesCFG bool `cbor:"24,keyasint,omitempty"`
	// Stamp is a digest of samples of the weights. It tells apart the copies that have no revision,
	// and is empty on a card from the hub.
	Stamp string `cbor:"25,keyasint,omitempty"`
	// TowerRepo is the repository of the vision tower, if the model's own files lack it. Tower is its card,
	// once found.
	TowerRepo ModelID `cbor:"31,keyasint,omitempty"`
	Tower     *Card   `cbor:"32,keyasint,omitempty"`
	// A quantized cache leaves these at 16 bits: the part of KVWidth that is not in whole groups, and the
	// layers, ascending, that have a window or a recurrence.
	PlainKVWidth  int   `cbor:"36,keyasint,omitempty"`
	PlainKVLayers []int `cbor:"37,keyasint,omitempty"`
	// Base is the model that an adapter was trained on, if it says.
	Base ModelID `cbor:"120,keyasint,omitempty"`
	// Sampling has the defaults that Ollama keeps beside the weights.
	Sampling *inference.Sampling `cbor:"70,keyasint,omitempty"`
}

// Accepts reports whether a copy of the model has the card's weights, going by revisions or else by stamps.
// If neither can be compared the copy is accepted, unless the card is of a local folder and the copy comes
// from the hub.
//
// A tag says less than a repository's name: files of one commit can share a quantization, and other programs
// keep earlier uploads under it.
func (c Card) Accepts(copied Card) bool {
	_, tag := c.Model.Split()
	stamped := c.Stamp != "" && copied.Stamp != ""
	switch {
	case c.Revision != "" && copied.Revision != "":
		return c.Revision == copied.Revision && (tag == "" || !stamped || c.Stamp == copied.Stamp)
	case stamped:
		return c.Stamp == copied.Stamp
	case tag != "" && c.Revision != "" && copied.Stamp != "":
		return false
	}
	return c.Stamp == "" || copied.Revision == ""
}

// Conflicts reports whether two cards are known to name different weights of one model.
func (c Card) Conflicts(other Card) bool {
	return c.Model == other.Model && !c.Accepts(other) && !other.Accepts(c)
}

// DType is an MLX element type, by its MLX name.
type DType string

// The types in which hidden states travel.
const (
	Float32  DType = "float32"
	Float16  DType = "float16"
	BFloat16 DType = "bfloat16"
)
