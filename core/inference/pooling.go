package inference

// Pooling has the options of the tasks that reduce each text to a vector or a score.
type Pooling struct {
	// First is the index of the job's first text among those of its request, for errors to name.
	First int `cbor:"1,keyasint,omitempty" json:"first,omitempty"`
	// MaxTokens is the length to Truncate to, if that is less than the context. KeepEnd cuts a text's
	// beginning instead of its end.
	MaxTokens int  `cbor:"2,keyasint,omitempty" json:"max_tokens,omitempty"`
	KeepEnd   bool `cbor:"3,keyasint,omitempty" json:"keep_end,omitempty"`

	// Query is what to Rerank by. Instruction describes the search to a reranker that takes one.
	Query       string `cbor:"4,keyasint,omitempty" json:"query,omitempty"`
	Instruction string `cbor:"5,keyasint,omitempty" json:"instruction,omitempty"`
	// These cut the query and each document before they are paired.
	MaxQueryTokens    int `cbor:"6,keyasint,omitempty" json:"max_query_tokens,omitempty"`
	MaxDocumentTokens int `cbor:"7,keyasint,omitempty" json:"max_document_tokens,omitempty"`
}
