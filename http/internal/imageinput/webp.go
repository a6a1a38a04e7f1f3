package imageinput

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"

	"golang.org/x/image/riff"
)

// firstFrame returns an animated WebP's first frame as a file of its own, since Go's decoder reads only
// stills. It returns any other file as it is.
func firstFrame(data []byte) []byte {
	const header, withAlpha = 16, 1 << 4
	form, chunks, err := riff.NewReader(bytes.NewReader(data))
	if err != nil || string(form[:]) != "WEBP" {
		return data
	}
	for {
		id, _, chunk, err := chunks.Next()
		if err != nil {
			return data
		}
		if string(id[:]) != "ANMF" {
			continue
		}
		frame, err := io.ReadAll(chunk)
		if err != nil || len(frame) < header {
			return data
		}
		sides, pixels, flags := frame[6:12], frame[header:], make([]byte, 4)
		if bytes.HasPrefix(pixels, []byte("ALPH")) {
			flags[0] = withAlpha
		}
		still := slices.Concat([]byte("WEBPVP8X\x0a\x00\x00\x00"), flags, sides, pixels)
		return append(binary.LittleEndian.AppendUint32([]byte("RIFF"), uint32(len(still))), still...)
	}
}
