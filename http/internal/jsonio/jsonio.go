// Package jsonio reads request bodies and writes replies, the same way for every dialect.
package jsonio

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// MaxBodyBytes bounds a request, and so whatever is built up from several.
	MaxBodyBytes = 16 << 20
	maxDepth     = 128
	// bodyTime keeps a client that never finishes its request from holding a connection for ever.
	// The same goes for one that never reads its reply.
	bodyTime = 2 * time.Minute
)

// An Object is a JSON object that is only ever written.
type Object = map[string]any

// ReadBytes returns the body as it is. An error is a [*Problem].
func ReadBytes(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	tooLarge := &Problem{Status: http.StatusRequestEntityTooLarge, Message: fmt.Sprintf("the body is larger than %d MiB", MaxBodyBytes>>20)}
	if r.ContentLength > MaxBodyBytes {
		return nil, tooLarge
	}
	conn := http.NewResponseController(w)
	_ = conn.SetReadDeadline(time.Now().Add(bodyTime)) // Not every ResponseWriter has deadlines.
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, MaxBodyBytes))
	_ = conn.SetReadDeadline(time.Time{})
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, tooLarge
	} else if err != nil {
		return nil, Invalid("", "the body could not be read: %v", err)
	}
	return body, nil
}

// Read decodes the body into value, whatever its content type. An error is a [*Problem].
func Read(w http.ResponseWriter, r *http.Request, value any) error {
	body, err := ReadBytes(w, r)
	if err != nil {
		return err
	}
	// Editors and shells on Windows save a body with a byte order mark, and often in UTF-16.
	if body, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), body); err != nil {
		return Invalid("", "the body is not text: %v", err)
	}
	if tooDeep(body) {
		return Invalid("", "the body is nested more than %d levels deep", maxDepth)
	}
	return Decode(bytes.ToValidUTF8(body, []byte("\ufffd")), "", value)
}

func tooDeep(data []byte) bool {
	depth, quoted := 0, false
	for i := 0; i < len(data) && depth <= maxDepth; i++ {
		switch c := data[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
		}
	}
	return depth > maxDepth
}

// Decode decodes a part of a body, and names it as field in an error.
func Decode(data []byte, field string, value any) error {
	err := json.Unmarshal(data, value)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		// The path also has the Go names of embedded structs, which no client has heard of.
		for name := range strings.SplitSeq(wrong.Field, ".") {
			if name != "" && !embedded(reflect.TypeOf(value).Elem(), name) {
				field = strings.TrimPrefix(field+"."+name, ".")
			}
		}
		if field == "" {
			return Invalid("", "the body must be %s, not %s", describe(wrong.Type), wrong.Value)
		}
		return Invalid(field, "must be %s, not %s", describe(wrong.Type), wrong.Value)
	} else if err != nil {
		return Invalid(field, "the body is not valid JSON: %v", err)
	}
	return nil
}

func embedded(t reflect.Type, name string) bool {
	if t.Kind() != reflect.Struct {
		return false
	}
	field, ok := t.FieldByName(name)
	return ok && field.Anonymous
}

// Each decodes an array one element at a time, so that one with more than limit elements is refused
// before it takes up memory, and so that an error names the element. The data must be valid JSON.
// An array that is absent or null is empty.
func Each[T any](data []byte, field string, limit int, visit func(field string, element T) error) error {
	if IsNull(data) {
		return nil
	}
	array := json.NewDecoder(bytes.NewReader(data))
	if opening, _ := array.Token(); opening != json.Delim('[') {
		return Invalid(field, "must be an array")
	}
	for i := 0; array.More(); i++ {
		if i == limit {
			return Invalid(field, "must have at most %d elements", limit)
		}
		var raw json.RawMessage
		var element T
		name := fmt.Sprintf("%s[%d]", field, i)
		if err := array.Decode(&raw); err != nil {
			return err
		}
		if err := Decode(raw, name, &element); err != nil {
			return err
		}
		if err := visit(name, element); err != nil {
			return err
		}
	}
	return nil
}

// OneOrEach is [Each] for a field where a single element may stand without its brackets.
func OneOrEach[T any](data []byte, field string, limit int, visit func(field string, element T) error) error {
	if IsNull(data) || data[0] == '[' {
		return Each(data, field, limit, visit)
	}
	var element T
	if err := Decode(data, field, &element); err != nil {
		return err
	}
	return visit(field, element)
}

// IsNull is true of a field that is absent or null.
func IsNull(value []byte) bool { return len(value) == 0 || string(value) == "null" }

// AsString returns a field's text, if it is a string.
func AsString(value []byte) (text string, ok bool) {
	ok = len(value) > 0 && value[0] == '"' && json.Unmarshal(value, &text) == nil
	return text, ok
}

func describe(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Bool:
		return "true or false"
	case reflect.String:
		return "a string"
	case reflect.Float64:
		return "a number"
	case reflect.Slice:
		return "an array"
	case reflect.Struct, reflect.Map:
		return "an object"
	default:
		return "an integer of 64 bits"
	}
}

// Marshal encodes a reply on one line.
func Marshal(value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err) // Replies are built from types that always encode.
	}
	return data
}

// Write sends a whole reply.
func Write(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	switch status {
	case http.StatusTooManyRequests:
		w.Header().Set("Retry-After", "1")
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", `Bearer realm="exo"`)
	}
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(bodyTime))
	w.WriteHeader(status)
	_, _ = w.Write(append(Marshal(value), '\n')) // A client that has gone needs no reply.
}
