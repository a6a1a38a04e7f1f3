package inspect

import (
	"encoding/json"
	"regexp"

	"exo/storage/models/internal/manifest"
)

// CheckJSON fails if a file is not JSON as Python reads it.
func CheckJSON(data []byte) error {
	if data = plainUTF8(data); json.Valid(data) {
		return nil
	}
	return json.Unmarshal(nonFinite.ReplaceAll(data, []byte("${1}null")), new(json.RawMessage))
}

// ValidHeader reports whether a safetensors file has a header that fits its size.
func ValidHeader(src Source, f manifest.File) bool {
	_, err := readTensors(src, f)
	return err == nil
}

// A templateToken is a comment, a raw block, a whole tag with its first word, or the start of one that never ends.
var templateToken = regexp.MustCompile(`(?s)\{#.*?#\}|\{%[-+]?\s*raw\s*[-+]?%\}.*?\{%[-+]?\s*endraw\s*[-+]?%\}|` +
	`\{\{` + insideTag + `\}\}|\{%[-+]?\s*(\w+)` + insideTag + `%\}|\{[{%#]`)

const insideTag = `(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^"'])*?`

// TemplateTruncated reports whether a Jinja template ends inside a tag or a block, which no valid edit
// does.
func TemplateTruncated(template []byte) bool {
	open := 0
	for _, token := range templateToken.FindAllSubmatch(plainUTF8(template), -1) {
		switch string(token[1]) {
		case "if", "for", "macro":
			open++
		case "endif", "endfor", "endmacro":
			open--
		}
		if len(token[0]) == len("{%") {
			return true
		}
	}
	return open > 0
}
