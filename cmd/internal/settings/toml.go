package settings

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// An entry is one key and value. Its path is the enclosing tables and then the key.
type entry struct {
	line  int
	path  []string
	value any
}

// pythonBoolean matches a value of True or False, which people type though no TOML parser accepts it.
var pythonBoolean = regexp.MustCompile(`(?im)=[ \t]*(true|false)[ \t]*(#.*)?\r?$`)

// parseTOML returns the entries in file order. It accepts UTF-8 and UTF-16.
func parseTOML(file string, data []byte) (entries []entry, err error) {
	if data, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data); err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	data = bytes.ReplaceAll(data, []byte("\u00a0"), []byte(" ")) // As pasted from a web page.
	data = pythonBoolean.ReplaceAllFunc(data, bytes.ToLower)
	var values map[string]any
	if err := toml.Unmarshal(data, &values); err != nil {
		if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := syntax.Position()
			return nil, fmt.Errorf("%s:%d: not valid TOML: %s", file, line, strings.TrimPrefix(err.Error(), "toml: "))
		}
		return nil, fmt.Errorf("%s: %w", file, err)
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
			e.value = values[e.path[0]]
			entries = append(entries, e)
		} else {
			table = e.path
		}
	}
	return entries, parser.Error()
}
