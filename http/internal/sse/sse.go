// Package sse writes server-sent events.
package sse

import (
	"fmt"
	"net/http"
	"time"
)

const (
	// KeepAliveInterval is the longest that a stream should stay silent, or proxies may close it.
	KeepAliveInterval = 10 * time.Second
	// writeTime is how long a client may leave a stream unread.
	writeTime = time.Minute
)

// A Stream sends its status and headers with its first event, and every event at once.
// After a write has failed it does nothing.
type Stream struct {
	w     http.ResponseWriter
	conn  *http.ResponseController
	begun bool
	err   error
}

// New returns a stream that has not begun.
func New(w http.ResponseWriter) *Stream { return &Stream{w: w, conn: http.NewResponseController(w)} }

// Begun reports whether it is too late for another status.
func (s *Stream) Begun() bool { return s.begun }

// Err returns the error of the write that failed.
func (s *Stream) Err() error { return s.err }

// Data sends an event. The data must be one line.
func (s *Stream) Data(data []byte) { s.send("data: %s\n\n", data) }

// Comment sends a line that ordinary clients skip.
func (s *Stream) Comment(name string, data []byte) { s.send(": %s %s\n\n", name, data) }

// KeepAlive sends a comment that says nothing.
func (s *Stream) KeepAlive() { s.send(keepAlive) }

const keepAlive = ": keep-alive\n\n"

func (s *Stream) send(format string, args ...any) {
	if s.err != nil {
		return
	}
	if !s.begun {
		s.begun = true
		s.w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
		s.w.Header().Set("Cache-Control", "no-cache")
		s.w.Header().Set("Connection", "close")
		s.w.Header().Set("X-Accel-Buffering", "no")
		if format != keepAlive {
			s.KeepAlive() // Every stream opens with one.
		}
	}
	_ = s.conn.SetWriteDeadline(time.Now().Add(writeTime)) // Not every ResponseWriter has deadlines.
	if _, s.err = fmt.Fprintf(s.w, format, args...); s.err == nil {
		s.err = s.conn.Flush()
	}
}
