// Package sse writes server-sent events.
package sse

import (
	"net/http"

	"exo/http/internal/jsonio"
	"exo/http/internal/push"
)

// ContentType is that of every stream.
const ContentType = "text/event-stream"

// A Stream always starts with a keep-alive comment.
type Stream struct{ *push.Writer }

// New returns a stream that has not begun.
func New(w http.ResponseWriter) *Stream { return &Stream{push.New(w, ContentType+"; charset=utf-8")} }

// Data sends an event without a name. The data must be one line.
func (s *Stream) Data(data []byte) { s.send("data: %s\n\n", data) }

// Event sends a named event, and sets its "type" field to the name.
func (s *Stream) Event(name string, fields jsonio.Object) {
	fields["type"] = name
	s.send("event: %s\ndata: %s\n\n", name, jsonio.Marshal(fields))
}

// Comment sends a line that ordinary clients skip.
func (s *Stream) Comment(name string, data []byte) { s.send(": %s %s\n\n", name, data) }

// KeepAlive sends a comment that says nothing.
func (s *Stream) KeepAlive() { s.Printf(": keep-alive\n\n") }

func (s *Stream) send(format string, args ...any) {
	if !s.Begun() {
		s.KeepAlive()
	}
	s.Printf(format, args...)
}
