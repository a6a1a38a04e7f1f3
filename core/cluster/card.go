package cluster

// A Card is what the cluster needs to know about a model. It is encoded as an [encodedCard].
type Card struct {
	Model  ModelID `cbor:"1,keyasint"`
	Kind   Kind    `cbor:"34,keyasint,omitempty"`
	Format Format  `cbor:"35,keyasint,omitempty"`
	// Revision is the hub commit that every node fetches. It is empty for a plain local folder.
	Revision string `cbor:"2,keyasint,omitempty"`
	// Family is the model_type of config.json.
	Family string `cbor:"3,keyasint,omitempty"`
	// Quantization is a label, such as "4bit" or "bf16".
	Quantization string `cbor:"4,keyasint,omitempty"`
	// DType is the type that the model computes in on a GPU; empty if unknown.
	DType DType `cbor:"5,keyasint,omitempty"`
	// Bytes is the size of all weights, and EdgeBytes the part in the embedding and the head.
	Bytes     int64 `cbor:"6,keyasint"`
	EdgeBytes int64 `cbor:"7,keyasint,omitempty"`
	// KVWidth is how many numbers one layer caches for one token, keys and values together.
	KVWidth        int  `cbor:"8,keyasint,omitempty"`
	Layers         int  `cbor:"9,keyasint"`
	HiddenSize     int  `cbor:"10,keyasint,omitempty"`
	KVHeads        int  `cbor:"11,keyasint,omitempty"`
	ContextLength  int  `cbor:"12,keyasint,omitempty"`
	SupportsTensor bool `cbor:"13,keyasint,omitempty"`
	// Cuts are the layers, ascending, at which a pipeline stage other than the first may begin.
	Cuts []int `cbor:"14,keyasint,omitempty"`
	// Dimensions are what a tensor split divides. With none, there is no such split.
	Dimensions []Dimension `cbor:"15,keyasint,omitempty"`
	// EdgesEverywhere says that every layer reads the embeddings, so that every stage holds them.
	EdgesEverywhere bool `cbor:"16,keyasint,omitempty"`
	Vocabulary      int  `cbor:"17,keyasint,omitempty"`
	// Thinks says that the model's chat template knows of reasoning.
	Thinks bool `cbor:"19,keyasint,omitempty"`
	// LayerBytes, if the layers differ, has the weights of each.
	LayerBytes []int64 `cbor:"20,keyasint,omitempty"`
	// UnreadBytes is the part of the layers that a token does not read: the experts not chosen.
	UnreadBytes int64 `cbor:"21,keyasint,omitempty"`
	// LookupBytes is the part of EdgeBytes in an embedding that is not also the head.
	LookupBytes int64 `cbor:"22,keyasint,omitempty"`
	// Backends, if set, are the only ones that can run the model.
	Backends []Backend `cbor:"23,keyasint,omitempty"`
	// UsesCFG marks a model that runs a positive and a negative prompt, which can share out the nodes.
	UsesCFG bool `cbor:"24,keyasint,omitempty"`
	// Stamp is a digest of samples of the weights. It tells apart the copies that have no revision,
	// and is empty on a card from the hub.
	Stamp string `cbor:"25,keyasint,omitempty"`
	// TowerRepo has the tower that the model's own files lack, and Tower is its card once that is found.
	TowerRepo ModelID `cbor:"31,keyasint,omitempty"`
	Tower     *Card   `cbor:"32,keyasint,omitempty"`
}

// Accepts reports whether a copy of the model may stand for the card's weights. One that cannot be
// compared does, unless it is a hub's commit and the card is of somebody's own folder.
func (c Card) Accepts(copied Card) bool {
	switch {
	case c.Revision != "" && copied.Revision != "":
		return c.Revision == copied.Revision
	case c.Stamp != "" && copied.Stamp != "":
		return c.Stamp == copied.Stamp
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
