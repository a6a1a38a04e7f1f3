// Package push writes streaming replies.
package push

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"
)

const (
	// KeepAliveInterval is the longest that a stream should stay silent, or proxies may close it.
	KeepAliveInterval = 10 * time.Second
	// writeTimeout is how long a client may leave a stream unread.
	writeTimeout = time.Minute
)

// A Writer sends the status and headers with its first write, and flushes every write. After a failed write
// it does nothing.
type Writer struct {
	w           http.ResponseWriter
	conn        *http.ResponseController
	contentType string
	begun       bool
	silentSince time.Time
	err         error
}

// New returns a writer that has not begun.
func New(w http.ResponseWriter, contentType string) *Writer {
	return &Writer{w: w, conn: http.NewResponseController(w), contentType: contentType, silentSince: time.Now()}
}

// Begun reports whether the status has been sent.
func (p *Writer) Begun() bool { return p.begun }

// Err returns the error of the write that failed.
func (p *Writer) Err() error { return p.err }

// KeepAliveIn returns how much longer the writer may stay silent.
func (p *Writer) KeepAliveIn() time.Duration { return KeepAliveInterval - time.Since(p.silentSince) }

// Printf writes and flushes.
func (p *Writer) Printf(format string, args ...any) {
	if p.err != nil {
		return
	}
	if !p.begun {
		p.begun = true
		p.w.Header().Set("Content-Type", p.contentType)
		p.w.Header().Set("Cache-Control", "no-cache")
		p.w.Header().Set("Connection", "close")
		p.w.Header().Set("X-Accel-Buffering", "no")
	}
	p.silentSince = time.Now()
	_ = p.conn.SetWriteDeadline(p.silentSince.Add(writeTimeout)) // Not every ResponseWriter has deadlines.
	if _, p.err = fmt.Fprintf(p.w, format, args...); p.err == nil {
		p.err = p.conn.Flush()
	}
	if p.err != nil { // The client has left or stopped reading, which is no failure of the node's.
		p.err = errors.Join(context.Canceled, p.err)
	}
}
