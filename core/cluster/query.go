package cluster

import (
	"time"

	"exo/core/inference"
)

// A Query asks nodes for what their statuses leave out, so that it costs nothing until somebody wants it.
// Exactly one field after ID is set.
type Query struct {
	ID       CommandID      `cbor:"1,keyasint"`
	Requests *RequestsQuery `cbor:"2,keyasint,omitempty"`
	Log      *LogQuery      `cbor:"3,keyasint,omitempty"`
	// Template asks for the chat template in the node's files of a model.
	Template ModelID `cbor:"4,keyasint,omitempty"`
	// Usage asks what each caller has used through the node since it started.
	Usage bool `cbor:"5,keyasint,omitempty"`
}

// A RequestsQuery lists the requests that a node owns, or cancels one.
type RequestsQuery struct {
	// Key limits it to the requests with that cache salt, unless AnyKey is set.
	Key    string `cbor:"1,keyasint,omitempty"`
	AnyKey bool   `cbor:"2,keyasint,omitempty"`
	// Cancel, if set, is the request to end. No other is listed.
	Cancel inference.RequestID `cbor:"3,keyasint,omitempty"`
}

// A LogQuery asks for up to Lines lines of a node's log: those after a cursor, or without one the last.
type LogQuery struct {
	After string `cbor:"1,keyasint,omitempty"`
	Lines int    `cbor:"2,keyasint,omitempty"`
}

// A QueryResult is one node's answer to a [Query].
type QueryResult struct {
	// Node is set by the node that asked.
	Node NodeID `cbor:"-"`
	// Err says why there is no answer.
	Err      string           `cbor:"1,keyasint,omitempty"`
	Requests []RequestSummary `cbor:"2,keyasint,omitempty"`
	Lines    []string         `cbor:"3,keyasint,omitempty"`
	// Cursor is the place after the last of the Lines.
	Cursor   string     `cbor:"4,keyasint,omitempty"`
	Template string     `cbor:"5,keyasint,omitempty"`
	Usage    []KeyUsage `cbor:"6,keyasint,omitempty"`
}

// KeyUsage is what the callers with one key, or with a reserved name such as [LocalCaller], have used.
type KeyUsage struct {
	Name         string `cbor:"1,keyasint"`
	Requests     int64  `cbor:"2,keyasint,omitempty"`
	PromptTokens int64  `cbor:"3,keyasint,omitempty"`
	Tokens       int64  `cbor:"4,keyasint,omitempty"`
}

// A RequestSummary describes a client's request, with all its choices, and has none of its text.
type RequestSummary struct {
	ID    inference.RequestID `cbor:"1,keyasint"`
	Model ModelID             `cbor:"2,keyasint"`
	// Key is the request's cache salt, which identifies its API key.
	Key string        `cbor:"3,keyasint,omitempty"`
	Age time.Duration `cbor:"4,keyasint,omitempty"`
	// Sent says that a runner has been sent the request. PromptTokens is zero until that has counted them.
	Sent         bool `cbor:"5,keyasint,omitempty"`
	PromptTokens int  `cbor:"6,keyasint,omitempty"`
	Tokens       int  `cbor:"7,keyasint,omitempty"`
}
