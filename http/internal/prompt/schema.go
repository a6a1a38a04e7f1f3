package prompt

import (
	"strings"

	"exo/core/wire"
	"exo/http/internal/jsonio"
)

// AnyObject is the schema of what vendors call JSON mode.
const AnyObject = `{"type":"object"}`

// ReadSchema checks a JSON Schema's outside. Only the runner can tell whether it compiles.
func ReadSchema(field string, data []byte) (string, error) {
	if jsonio.IsNull(data) || data[0] != '{' {
		return "", jsonio.Invalid(field, "must be a JSON Schema, as an object")
	}
	schema := Compact(data)
	if len(schema) > maxSchemaBytes {
		return "", jsonio.Invalid(field, "has %d bytes, and the limit is %d", len(schema), maxSchemaBytes)
	}
	return schema, nil
}

// SetSchema holds the answer to a schema, and shows that to the model: a grammar cannot tell it
// what the fields mean.
func SetSchema(p *wire.Prompt, field string, data []byte, description string) (err error) {
	if p.Schema, err = ReadSchema(field, data); err == nil {
		Instruct(p, strings.TrimSpace(description+"\nAnswer with JSON that follows this schema: "+p.Schema))
	}
	return err
}
