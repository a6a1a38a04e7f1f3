// Package codec is the CBOR encoding that the mesh and the event log share.
//
// A struct is a map whose keys are field numbers. Numbers are permanent: add new ones, and never
// reuse one. A decoder skips those that it does not know.
package codec

import (
	"slices"

	"github.com/fxamacker/cbor/v2"
)

var (
	encoder = must(cbor.EncOptions{}.EncMode())
	sorter  = must(cbor.EncOptions{Sort: cbor.SortCoreDeterministic}.EncMode())
	decoder = must(cbor.DecOptions{
		MaxArrayElements: 1 << 21,
		// Standard error, host names and paths are whatever bytes the machine has.
		UTF8: cbor.UTF8DecodeInvalid,
	}.DecMode())
)

// must is for errors that only a mistake in our own types can cause.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Marshal encodes a value.
func Marshal(value any) []byte { return must(encoder.Marshal(value)) }

// MarshalSorted encodes fields in order of number, not of declaration.
func MarshalSorted(value any) []byte { return must(sorter.Marshal(value)) }

// A Validator can be well-formed CBOR and still break an invariant that the core relies on.
type Validator interface{ Validate() error }

// Unmarshal decodes into a pointer, and validates the result if it is a [Validator].
func Unmarshal(data []byte, into any) error {
	if err := decoder.Unmarshal(data, into); err != nil {
		return err
	}
	if v, ok := into.(Validator); ok {
		return v.Validate()
	}
	return nil
}

// ValidateEach returns the first error among some values.
func ValidateEach[T Validator](values []T) error {
	for _, value := range values {
		if err := value.Validate(); err != nil {
			return err
		}
	}
	return nil
}

// Equal reports whether two values have the same encoding.
func Equal[T any](a, b T) bool { return slices.Equal(Marshal(a), Marshal(b)) }
