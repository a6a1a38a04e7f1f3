package jsonio

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"exo/core/cluster"
)

// A Problem is an API error, before it is put in a dialect's format.
type Problem struct {
	Status int
	// Field is the part of the request at fault, if one is.
	Field   string
	Message string
	// Code identifies the errors that clients handle specially.
	Code string
	// Tokens and ContextLength go with ContextExceeded.
	Tokens, ContextLength int
}

// The codes that more than one dialect looks for.
const (
	ModelNotFound   = "model_not_found"
	ContextExceeded = "context_length_exceeded"
)

// StatusCancelled is nginx's status for a request that the client closed. No SDK retries it.
const StatusCancelled = 499

// ErrCancelled ends a request that its client has left or cancelled.
var ErrCancelled = &Problem{Status: StatusCancelled, Message: "the request was cancelled", Code: "cancelled"}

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
	cluster.Cancelled:   StatusCancelled,
	cluster.Unavailable: http.StatusServiceUnavailable,
	cluster.TimedOut:    http.StatusGatewayTimeout,
	cluster.NotStored:   http.StatusInsufficientStorage,
}

// AsProblem converts any error, with status 500 by default.
func AsProblem(err error) *Problem {
	if problem, ok := errors.AsType[*Problem](err); ok {
		return problem
	} else if errors.Is(err, context.Canceled) {
		return ErrCancelled
	}
	problem := &Problem{Status: http.StatusInternalServerError, Message: err.Error()}
	if statusErr, ok := errors.AsType[*cluster.StatusError](err); ok && statuses[statusErr.Code] != 0 {
		problem.Status = statuses[statusErr.Code]
	}
	if problem.Status == StatusCancelled {
		problem.Code = ErrCancelled.Code
	}
	return problem
}

// WriteError sends err in the format of exo's own routes.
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
