package inference

// A PrefillRequest is a prompt that a runner would have another read. The types from here on cross its pipe.
type PrefillRequest struct {
	Request RequestID `json:"request"`
	Attempt uint64    `json:"attempt"`
	// Tokens are all of the prompt and the replay. With none, the need is over.
	Tokens []int32 `json:"tokens,omitempty"`
	// From is how many of them its cache holds already.
	From int `json:"start,omitempty"`
	// Slots are, for each rank, its places in the model's list of caches.
	Slots [][]int `json:"slots,omitempty"`
}

// A KVTransfer says where the cache of a prompt is to go as it is read.
type KVTransfer struct {
	// Request and Attempt are those of the job that waits for it.
	Request    RequestID   `cbor:"1,keyasint"           json:"request"`
	Attempt    uint64      `cbor:"2,keyasint"           json:"attempt"`
	Generation string      `cbor:"3,keyasint"           json:"generation"`
	From       int         `cbor:"4,keyasint,omitempty" json:"start"`
	Ranks      []Recipient `cbor:"5,keyasint"           json:"ranks"`
}

// A Recipient is one rank of the instance that waits.
type Recipient struct {
	Node  string `cbor:"1,keyasint"           json:"node"`
	Slots []int  `cbor:"2,keyasint,omitempty" json:"slots,omitempty"`
}
