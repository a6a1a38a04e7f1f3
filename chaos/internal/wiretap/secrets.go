package wiretap

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Secrets are what must not be seen, each under a name.
type Secrets map[string][]byte

// SecretsOf spells a prompt's text and a run of its token ids in the ways that a runner might. The
// ids may be none. Otherwise they have to be several, from 256 to 65,535.
func SecretsOf(text string, ids ...uint16) Secrets {
	s := Secrets{"the text": []byte(text)}
	for skipped := range 3 {
		rest := text[skipped:]
		s[fmt.Sprint("the text in base64, from byte ", skipped)] = base64.StdEncoding.AppendEncode(nil, []byte(rest[:len(rest)/3*3]))
	}
	if len(ids) == 0 {
		return s
	}
	add := func(encoding string, data ...byte) {
		s["token ids as "+encoding] = append(s["token ids as "+encoding], data...)
	}
	var decimals []string
	for _, id := range ids {
		for _, order := range []binary.AppendByteOrder{binary.LittleEndian, binary.BigEndian} {
			add("int16, "+order.String(), order.AppendUint16(nil, id)...)
			add("int32, "+order.String(), order.AppendUint32(nil, uint32(id))...)
			add("int64, "+order.String(), order.AppendUint64(nil, uint64(id))...)
			add("float32, "+order.String(), order.AppendUint32(nil, math.Float32bits(float32(id)))...)
		}
		add("MessagePack", binary.BigEndian.AppendUint16([]byte{0xcd}, id)...)
		add("CBOR", binary.BigEndian.AppendUint16([]byte{0x19}, id)...)
		decimals = append(decimals, strconv.Itoa(int(id)))
	}
	add("JSON", []byte(strings.Join(decimals, ","))...)
	add("JSON with spaces", []byte(strings.Join(decimals, ", "))...)
	return s
}
