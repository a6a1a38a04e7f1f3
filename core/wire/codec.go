// Package wire is the mesh protocol: the messages that nodes exchange, and their framing.
package wire

import (
	"encoding/binary"
	"errors"
	"fmt"

	"exo/core/cluster"
	"exo/core/codec"
)

// ProtocolVersion must be equal on all nodes of a cluster. Adding a field or a message type does
// not raise it, unless a node that skipped the addition would do harm.
const ProtocolVersion = 2

// MaxMessageBytes bounds an encoded message. It fits the largest prompt that the API accepts,
// together with the tokens to replay.
const MaxMessageBytes = 32 << 20

// An encoded message is one byte for its type, eight for the sender's boot id, and a CBOR body.
const headerBytes = 9

type kind byte

func (*Heartbeat) kind() kind   { return 1 }
func (*Status) kind() kind      { return 2 }
func (*Goodbye) kind() kind     { return 3 }
func (*Join) kind() kind        { return 4 }
func (*Snapshot) kind() kind    { return 5 }
func (*Append) kind() kind      { return 6 }
func (*Submit) kind() kind      { return 7 }
func (*Reply) kind() kind       { return 8 }
func (*Dispatch) kind() kind    { return 9 }
func (*Leases) kind() kind      { return 10 }
func (*Outputs) kind() kind     { return 11 }
func (*Dropped) kind() kind     { return 12 }
func (*NodeCommand) kind() kind { return 13 }
func (*Access) kind() kind      { return 14 }
func (*Query) kind() kind       { return 15 }
func (*QueryReply) kind() kind  { return 16 }

func (*Response) kind() kind         { return 20 }
func (*ResponsesDeleted) kind() kind { return 21 }

var blanks = [...]func() Message{
	1: blank[Heartbeat], 2: blank[Status], 3: blank[Goodbye], 4: blank[Join],
	5: blank[Snapshot], 6: blank[Append], 7: blank[Submit], 8: blank[Reply],
	9: blank[Dispatch], 10: blank[Leases], 11: blank[Outputs], 12: blank[Dropped],
	13: blank[NodeCommand], 14: blank[Access], 15: blank[Query], 16: blank[QueryReply],
	20: blank[Response], 21: blank[ResponsesDeleted],
}

func blank[T any, P interface {
	*T
	Message
}]() Message {
	return P(new(T))
}

// Encode returns m as sent by the given boot of a node.
func Encode(from cluster.BootID, m Message) []byte {
	return append(binary.BigEndian.AppendUint64([]byte{byte(m.kind())}, uint64(from)), codec.Marshal(m)...)
}

// Decode is the reverse of [Encode]. A message that it returns is safe for the core to act on.
func Decode(data []byte) (cluster.BootID, Message, error) {
	if len(data) < headerBytes || len(data) > MaxMessageBytes {
		return 0, nil, fmt.Errorf("a message cannot be %d bytes long", len(data))
	}
	if int(data[0]) >= len(blanks) || blanks[data[0]] == nil {
		return 0, nil, fmt.Errorf("unknown kind of message %d", data[0])
	}
	from := cluster.BootID(binary.BigEndian.Uint64(data[1:]))
	if from == 0 {
		return 0, nil, errors.New("the message names no boot")
	}
	m := blanks[data[0]]()
	if err := codec.Unmarshal(data[headerBytes:], m); err != nil {
		return 0, nil, err
	}
	return from, m, nil
}
