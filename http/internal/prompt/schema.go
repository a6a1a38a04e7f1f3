package prompt

import (
	"exo/core/inference"
	"exo/http/internal/jsonio"
)

// AnyObject is the schema of what vendors call JSON mode.
const AnyObject = `{"type":"object"}`

// ReadSchema checks only that a JSON Schema is an object of acceptable size. The runner compiles it.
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

// SetSchema constrains the output to a schema.
func SetSchema(p *inference.Prompt, field string, data []byte) (err error) {
	p.Schema, err = ReadSchema(field, data)
	return err
}
