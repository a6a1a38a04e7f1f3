package layout

import (
	"errors"
	"fmt"
)

// ErrUnknownModel is wrapped by errors that a retry will not cure: the id is malformed, or names nothing
// that this node can get and run.
var ErrUnknownModel = errors.New("unknown model")

// unknownError is an [ErrUnknownModel] with a message of its own.
type unknownError string

func (e unknownError) Error() string { return string(e) }

func (unknownError) Unwrap() error { return ErrUnknownModel }

// Unknown formats an error that matches [ErrUnknownModel].
func Unknown(format string, args ...any) error { return unknownError(fmt.Sprintf(format, args...)) }
