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
	"time"
)

const (
	maxBodyBytes = 16 << 20
	// bodyTime keeps a client that never finishes its request from holding a connection for ever.
	bodyTime = 2 * time.Minute
)

// An Object is a JSON object that is only ever written.
type Object = map[string]any

// Read decodes the body into value, whatever its content type. An error is a [*Problem].
func Read(w http.ResponseWriter, r *http.Request, value any) error {
	tooLarge := &Problem{Status: http.StatusRequestEntityTooLarge, Message: fmt.Sprintf("the body is larger than %d MiB", maxBodyBytes>>20)}
	if r.ContentLength > maxBodyBytes {
		return tooLarge
	}
	conn := http.NewResponseController(w)
	_ = conn.SetReadDeadline(time.Now().Add(bodyTime)) // Not every ResponseWriter has deadlines.
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	_ = conn.SetReadDeadline(time.Time{})
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return tooLarge
	} else if err != nil {
		return Invalid("", "the body could not be read: %v", err)
	}
	return Decode(bytes.TrimPrefix(body, []byte("\ufeff")), "", value)
}

// Decode decodes a part of a body, and names it as field in an error.
func Decode(data []byte, field string, value any) error {
	err := json.Unmarshal(data, value)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if field != "" && wrong.Field != "" {
			field += "."
		}
		if field += wrong.Field; field == "" {
			return Invalid("", "the body must be %s, not %s", describe(wrong.Type), wrong.Value)
		}
		return Invalid(field, "must be %s, not %s", describe(wrong.Type), wrong.Value)
	} else if err != nil {
		return Invalid(field, "the body is not valid JSON: %v", err)
	}
	return nil
}

// Each decodes an array one element at a time, so that one with more than limit elements is refused
// before it takes up memory, and so that an error names the element. The data must be valid JSON.
func Each[T any](data []byte, field string, limit int, visit func(field string, element T) error) error {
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
	if status == http.StatusTooManyRequests {
		w.Header().Set("Retry-After", "1")
	}
	w.WriteHeader(status)
	_, _ = w.Write(append(Marshal(value), '\n')) // A client that has gone needs no reply.
}
