package transport

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"exo/core/wire"
)

// firstReadBytes is the most that a frame's header alone can make the reader allocate.
const firstReadBytes = 16 << 10

// writeFrame writes a message after its length, as four big-endian bytes.
func writeFrame(w io.Writer, data []byte) error {
	if _, err := w.Write(binary.BigEndian.AppendUint32(nil, uint32(len(data)))); err != nil {
		return err
	}
	_, err := w.Write(data)
	return err
}

// readFrame is the reverse of writeFrame. It returns [io.EOF] only between frames.
func readFrame(r io.Reader) ([]byte, error) {
	var header [4]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return nil, err
	}
	size := int(binary.BigEndian.Uint32(header[:]))
	if size > wire.MaxMessageBytes {
		return nil, fmt.Errorf("a message cannot be %d bytes long", size)
	}
	var data []byte
	for have := 0; have < size; have = len(data) {
		more := min(size-have, max(have, firstReadBytes))
		data = slices.Grow(data, more)[:have+more]
		if _, err := io.ReadFull(r, data[have:]); errors.Is(err, io.EOF) {
			return nil, io.ErrUnexpectedEOF
		} else if err != nil {
			return nil, err
		}
	}
	return data, nil
}
