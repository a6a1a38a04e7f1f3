package catalog

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

type table = map[string]any

var camelBoundary = regexp.MustCompile(`([a-z0-9])([A-Z])`)

// parse reads TOML in UTF-8 or UTF-16, and converts its keys to snake case.
func parse(data []byte) (table, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, err
	}
	root := table{}
	if err := toml.Unmarshal(data, &root); err != nil {
		if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := syntax.Position()
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
		return nil, err
	}
	return root, normalizeKeys("", root)
}

// normalizeKeys converts keys to snake case, recursively. It rejects NaN and infinities, which JSON lacks.
func normalizeKeys(path string, value any) error {
	switch value := value.(type) {
	case float64:
		if math.IsNaN(value) || math.IsInf(value, 0) {
			return fmt.Errorf("%s cannot be %v", path, value)
		}
	case []any:
		for _, element := range value {
			if err := normalizeKeys(path, element); err != nil {
				return err
			}
		}
	case table:
		for _, written := range slices.Sorted(maps.Keys(value)) {
			key, inner := strings.ToLower(camelBoundary.ReplaceAllString(written, "${1}_$2")), value[written]
			delete(value, written)
			if _, twice := value[key]; twice {
				return fmt.Errorf("%s and %s are the same key", written, key)
			}
			value[key] = inner
			if err := normalizeKeys(strings.TrimPrefix(path+"."+key, "."), inner); err != nil {
				return err
			}
		}
	}
	return nil
}

var kindNames = map[reflect.Kind]string{
	reflect.Bool: "true or false", reflect.Int: "a whole number", reflect.Int64: "a whole number", reflect.Float64: "a number",
	reflect.String: "a string", reflect.Slice: "a list", reflect.Struct: "a table",
}

// fill sets a struct from a table. It goes through JSON, whose decoder names the key at fault.
func fill(into any, keys table) error {
	data, err := json.Marshal(keys)
	if err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err = decoder.Decode(into); err == nil {
		return nil
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		key := strings.Replace(wrong.Field, ".sampling.", ".", 1) // That is an embedded struct, not a key.
		return fmt.Errorf("%s must be %s (found: %s)", key, kindNames[wrong.Type.Kind()], wrong.Value)
	}
	return errors.New(strings.Replace(err.Error(), "json: unknown field", "unknown key", 1))
}
