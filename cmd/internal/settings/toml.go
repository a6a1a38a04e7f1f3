package settings

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// An entry is one key and value. Its path is the enclosing tables and then the key.
type entry struct {
	line int
	// start and end enclose the key and the value.
	start, end int
	path       []string
	value      any
}

// pythonBoolean matches a value of True or False, which people type though no TOML parser accepts it.
var pythonBoolean = regexp.MustCompile(`(?im)^[\w \t."'-]+=[ \t]*(true|false)[ \t]*(?:#.*)?\r?$`)

// parseTOML returns the text as it was parsed, and its entries in order. It accepts UTF-8 and UTF-16.
func parseTOML(file string, data []byte) (_ []byte, entries []entry, err error) {
	if data, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data); err != nil {
		return nil, nil, fmt.Errorf("%s: %w", file, err)
	}
	data = bytes.ReplaceAll(data, []byte("\u00a0"), []byte(" ")) // As pasted from a web page.
	for _, at := range pythonBoolean.FindAllSubmatchIndex(data, -1) {
		copy(data[at[2]:], bytes.ToLower(data[at[2]:at[3]]))
	}
	var values map[string]any
	if err := toml.Unmarshal(data, &values); err != nil {
		if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := syntax.Position()
			return nil, nil, fmt.Errorf("%s:%d: not valid TOML: %s", file, line, strings.TrimPrefix(err.Error(), "toml: "))
		}
		return nil, nil, fmt.Errorf("%s: %w", file, err)
	}

	// The decoder gives values but no line numbers, so the parser runs too.
	var parser unstable.Parser
	var table []string
	for parser.Reset(data); parser.NextExpression(); {
		expression, e := parser.Expression(), entry{}
		if expression.Kind == unstable.KeyValue {
			e.path = append(e.path, table...)
		}
		for key := expression.Key(); key.Next(); {
			e.line, e.path = parser.Shape(key.Node().Raw).Start.Line, append(e.path, string(key.Node().Data))
		}
		if expression.Kind == unstable.KeyValue {
			e.value, e.start, e.end = values[e.path[0]], int(expression.Raw.Offset), int(expression.Raw.Offset+expression.Raw.Length)
			entries = append(entries, e)
		} else {
			table = e.path
		}
	}
	return data, entries, parser.Error()
}

var restOfLine = regexp.MustCompile(`^[^\r\n]*`)

// setKey replaces a key however it is spelt, or else adds it before the first table.
func setKey(path string, data []byte, key string, value any) ([]byte, error) {
	data, entries, err := parseTOML(path, data)
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	if !slices.Contains([]string{"<nil>", "false", "", "[]"}, fmt.Sprint(value)) {
		if err := toml.NewEncoder(&text).SetTablesInline(true).Encode(map[string]any{key: value}); err != nil {
			return nil, fmt.Errorf("%s: %w", key, err)
		}
	}
	line, newline, end := bytes.TrimSpace(text.Bytes()), []byte("\n"), 0
	if bytes.Contains(data, []byte("\r\n")) {
		newline = []byte("\r\n")
	}
	for _, e := range entries {
		if len(e.path) > 1 {
			continue
		} else if bareKey(e.path[0]) == bareKey(key) {
			rest := data[e.end:]
			if len(line) == 0 {
				rest = bytes.TrimPrefix(rest, newline)
			}
			return slices.Concat(data[:e.start], line, rest), nil
		}
		end = e.end
	}
	switch rest := restOfLine.Find(data[end:]); {
	case len(line) == 0:
		return data, nil
	case end == 0:
		return slices.Concat(line, newline, data), nil
	default:
		return slices.Concat(data[:end], rest, newline, line, data[end+len(rest):]), nil
	}
}
