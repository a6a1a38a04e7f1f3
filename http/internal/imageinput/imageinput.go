// Package imageinput fetches and validates the images that clients send, so that a runner gets only ones
// that decode.
package imageinput

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"image"
	_ "image/gif" // Each of these adds a format to package image.
	_ "image/jpeg"
	_ "image/png"
	"io"
	"slices"
	"strings"

	"golang.org/x/image/riff"
	_ "golang.org/x/image/webp" // So does this.

	"exo/http/internal/jsonio"
)

// The limits on one image. MaxPixels admits a 48-megapixel photo.
const (
	MaxBytes  = 20 << 20
	MaxPixels = 50_000_000
)

// decoding limits concurrent decodes, which take up to 8 bytes a pixel.
var decoding = make(chan struct{}, 2)

// An Image is an image file that is known to decode.
type Image struct {
	Data []byte
	// Format is "png", "jpeg", "webp" or "gif". Width and Height are before any EXIF rotation.
	Format        string
	Width, Height int
}

// Check validates an image by its content, whatever type the client declared. An error is a 400 that names
// field.
func Check(field string, data []byte) (Image, error) {
	if len(data) > MaxBytes {
		return Image{}, TooLarge(field)
	}
	config, format, err := image.DecodeConfig(bytes.NewReader(data))
	switch {
	case errors.Is(err, image.ErrFormat):
		return Image{}, jsonio.Invalid(field, "this is not a PNG, JPEG, WebP or GIF image")
	case err != nil:
		return Image{}, broken(field, format, err)
	case config.Width < 1 || config.Height < 1:
		return Image{}, jsonio.Invalid(field, "the image has no pixels")
	case int64(config.Width)*int64(config.Height) > MaxPixels:
		return Image{}, jsonio.Invalid(field, "the image has %dx%d pixels, and the limit is %d million",
			config.Width, config.Height, MaxPixels/1_000_000)
	}
	if err := decode(firstFrame(data), config); err != nil {
		return Image{}, broken(field, format, err)
	}
	return Image{Data: data, Format: format, Width: config.Width, Height: config.Height}, nil
}

func decode(frame []byte, canvas image.Config) error {
	own, _, err := image.DecodeConfig(bytes.NewReader(frame))
	if err != nil {
		return err
	}
	if own.Width > canvas.Width || own.Height > canvas.Height {
		return errors.New("its first frame is larger than the image")
	}
	decoding <- struct{}{}
	defer func() { <-decoding }()
	_, _, err = image.Decode(bytes.NewReader(frame))
	return err
}

// FromBase64 checks an image that is in base64, bare or as a data URL.
func FromBase64(field, text string) (Image, error) {
	if rest, isURL := strings.CutPrefix(text, "data:"); isURL {
		header, payload, _ := strings.Cut(rest, ",")
		if !strings.HasSuffix(header, ";base64") {
			return Image{}, jsonio.Invalid(field, "a data URL must have the form data:image/png;base64,...")
		}
		text = payload
	}
	// Line breaks are allowed, so the exact size is known only afterwards.
	if len(text) > 2*MaxBytes {
		return Image{}, TooLarge(field)
	}
	data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "=\r\n"))
	if err != nil {
		return Image{}, jsonio.Invalid(field, "the image is not valid base64: %v", err)
	}
	return Check(field, data)
}

// TooLarge is the error for an image of over MaxBytes, for callers that stop reading there.
func TooLarge(field string) error {
	return jsonio.Invalid(field, "the image is larger than the limit of %d MiB", MaxBytes>>20)
}

func broken(field, format string, err error) error {
	return jsonio.Invalid(field, "the %s image cannot be decoded: %v", strings.ToUpper(format), err)
}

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
