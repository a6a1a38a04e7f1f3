package models

import (
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// plainUTF8 undoes what editors and shells on Windows do to a file: a byte-order mark, or UTF-16.
// The runner's folder.py does the same.
func plainUTF8(data []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // It replaces bad UTF-16, and never fails.
	return text
}
