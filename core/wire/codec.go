package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/fxamacker/cbor/v2"
)

// MaxMessageBytes bounds an encoded message. It leaves room for the largest prompt that the API
// accepts, together with the tokens to replay.
const MaxMessageBytes = 32 << 20

// An encoded message is a byte for its kind, eight for the sender's boot, and a CBOR map whose
// keys are field numbers. A reader skips the numbers that it does not know.
const headerBytes = 9

type kind byte

func (*Heartbeat) kind() kind { return 1 }
func (*Reading) kind() kind   { return 2 }
func (*Goodbye) kind() kind   { return 3 }
func (*Join) kind() kind      { return 4 }
func (*Snapshot) kind() kind  { return 5 }
func (*Append) kind() kind    { return 6 }
func (*Submit) kind() kind    { return 7 }
func (*Reply) kind() kind     { return 8 }
func (*Dispatch) kind() kind  { return 9 }
func (*Claims) kind() kind    { return 10 }
func (*Outputs) kind() kind   { return 11 }
func (*Dropped) kind() kind   { return 12 }
func (*Order) kind() kind     { return 13 }
func (*Access) kind() kind    { return 14 }

var blanks = [...]func() Message{
	1: blank[Heartbeat], 2: blank[Reading], 3: blank[Goodbye], 4: blank[Join],
	5: blank[Snapshot], 6: blank[Append], 7: blank[Submit], 8: blank[Reply],
	9: blank[Dispatch], 10: blank[Claims], 11: blank[Outputs], 12: blank[Dropped],
	13: blank[Order], 14: blank[Access],
}

func blank[T any, P interface {
	*T
	Message
}]() Message {
	return P(new(T))
}

var (
	encoder = must(cbor.EncOptions{}.EncMode())
	decoder = must(cbor.DecOptions{
		MaxArrayElements: 1 << 21,
		// Standard error, host names and paths are whatever bytes the machine has.
		UTF8: cbor.UTF8DecodeInvalid,
	}.DecMode())
)

// must is for errors that only a mistake in this package's types can cause.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Encode returns m as sent by the given boot of a node.
func Encode(from BootID, m Message) []byte {
	body := must(encoder.Marshal(m))
	data := make([]byte, headerBytes, headerBytes+len(body))
	data[0] = byte(m.kind())
	binary.BigEndian.PutUint64(data[1:], uint64(from))
	return append(data, body...)
}

// Decode is the reverse of [Encode]. A message that it returns is safe for the core to act on.
func Decode(data []byte) (BootID, Message, error) {
	return decode(data, func(body []byte, m Message) error { return decoder.Unmarshal(body, m) })
}

func decode(data []byte, unmarshal func(body []byte, into Message) error) (BootID, Message, error) {
	if len(data) < headerBytes || len(data) > MaxMessageBytes {
		return 0, nil, fmt.Errorf("a message cannot be %d bytes long", len(data))
	}
	if int(data[0]) >= len(blanks) || blanks[data[0]] == nil {
		return 0, nil, fmt.Errorf("unknown kind of message %d", data[0])
	}
	from := BootID(binary.BigEndian.Uint64(data[1:]))
	if from == 0 {
		return 0, nil, errors.New("the message names no boot")
	}
	m := blanks[data[0]]()
	if err := unmarshal(data[headerBytes:], m); err != nil {
		return 0, nil, err
	}
	return from, m, check(m)
}

// Same reports whether two values of this package would be sent alike.
func Same[T any](a, b T) bool {
	return slices.Equal(must(encoder.Marshal(a)), must(encoder.Marshal(b)))
}

// Stored is what goes into the event log.
type Stored interface{ State | Entry }

// Marshal encodes a value for the event log.
func Marshal[T Stored](value T) []byte { return must(encoder.Marshal(value)) }

// Unmarshal is the reverse of [Marshal].
func Unmarshal[T Stored](data []byte) (T, error) {
	var value T
	if err := decoder.Unmarshal(data, &value); err != nil {
		return value, err
	}
	return value, check(&value)
}
