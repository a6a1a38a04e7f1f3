package inference

// An Adapter names a LoRA adapter's weights, as its card does.
type Adapter struct {
	Model    string `cbor:"1,keyasint"           json:"model"`
	Revision string `cbor:"2,keyasint,omitempty" json:"revision,omitempty"`
	Stamp    string `cbor:"3,keyasint,omitempty" json:"stamp,omitempty"`
}
