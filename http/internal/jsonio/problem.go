package jsonio

import (
	"errors"
	"fmt"
	"net/http"

	"exo/core/cluster"
)

// A Problem is an error in no dialect yet.
type Problem struct {
	Status int
	// Field is the part of the request at fault, if one is.
	Field   string
	Message string
	// Code tells apart the problems that clients act on.
	Code string
	// Tokens and ContextLength go with ContextExceeded.
	Tokens, ContextLength int
}

// The codes that more than one dialect looks for.
const (
	ModelNotFound   = "model_not_found"
	ContextExceeded = "context_length_exceeded"
)

func (p *Problem) Error() string { return p.Message }

// Invalid returns a 400 whose message begins with the field's name.
func Invalid(field, format string, args ...any) *Problem {
	message := fmt.Sprintf(format, args...)
	if field != "" {
		message = field + ": " + message
	}
	return &Problem{Status: http.StatusBadRequest, Field: field, Message: message}
}

var statuses = map[cluster.ErrorCode]int{
	cluster.NotFound:    http.StatusNotFound,
	cluster.NoFit:       http.StatusBadRequest,
	cluster.Invalid:     http.StatusBadRequest,
	cluster.Forbidden:   http.StatusForbidden,
	cluster.Conflict:    http.StatusConflict,
	cluster.Busy:        http.StatusTooManyRequests,
	cluster.Unavailable: http.StatusServiceUnavailable,
	cluster.TimedOut:    http.StatusGatewayTimeout,
	cluster.NotStored:   http.StatusInsufficientStorage,
}

// AsProblem gives any error a status.
func AsProblem(err error) *Problem {
	if problem, ok := errors.AsType[*Problem](err); ok {
		return problem
	}
	problem := &Problem{Status: http.StatusInternalServerError, Message: err.Error()}
	if refusal, ok := errors.AsType[*cluster.StatusError](err); ok && statuses[refusal.Code] != 0 {
		problem.Status = statuses[refusal.Code]
	}
	return problem
}

// WriteError sends err in the envelope of the routes that belong to no vendor's dialect.
func WriteError(w http.ResponseWriter, err error) {
	p := AsProblem(err)
	Write(w, p.Status, Object{"error": Object{
		"message": p.Message, "type": http.StatusText(p.Status), "param": OrNull(p.Field), "code": p.Status,
	}})
}

// OrNull turns the zero value into null.
func OrNull[T comparable](value T) any {
	if value == *new(T) {
		return nil
	}
	return value
}
