package models

import (
	"bytes"
	"encoding/binary"
	"unicode/utf16"
)

// plainUTF8 undoes what editors and shells on Windows do to a file: a byte-order mark, or UTF-16.
// The runner's folder.py does the same.
func plainUTF8(data []byte) []byte {
	const mark = '\ufeff'
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		if len(data) >= 2 && order.Uint16(data) == mark {
			units := make([]uint16, len(data)/2)
			for i := range units {
				units[i] = order.Uint16(data[2*i:])
			}
			return []byte(string(utf16.Decode(units[1:])))
		}
	}
	return bytes.TrimPrefix(data, []byte(string(mark)))
}
