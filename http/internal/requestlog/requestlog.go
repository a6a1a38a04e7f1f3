// Package requestlog gives each API request an id, and logs one line when it has ended. It never
// logs a body, a query, a header other than the id, or an error's text, which may quote a prompt.
package requestlog

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/google/uuid"
)

const idHeader = "X-Request-Id"

// usableID matches the ids that a caller or a proxy may choose.
var usableID = regexp.MustCompile(`^[\w.:=-]{1,128}$`)

type contextKey struct{}

// An exchange wraps a ResponseWriter, and records what the log line needs.
type exchange struct {
	http.ResponseWriter
	status, bytes int
	details       []slog.Attr
}

func (e *exchange) WriteHeader(status int) {
	e.status = cmp.Or(e.status, status)
	e.ResponseWriter.WriteHeader(status)
}

func (e *exchange) Write(data []byte) (int, error) {
	n, err := e.ResponseWriter.Write(data)
	e.status, e.bytes = cmp.Or(e.status, http.StatusOK), e.bytes+n
	return n, err
}

// Unwrap lets an [http.ResponseController] flush.
func (e *exchange) Unwrap() http.ResponseWriter { return e.ResponseWriter }

// Add adds attributes to the log line of ctx's request. Call it only from the handler's goroutine.
func Add(ctx context.Context, details ...slog.Attr) {
	if e, ok := ctx.Value(contextKey{}).(*exchange); ok {
		e.details = append(e.details, details...)
	}
}

// Wrap logs the requests that next serves. Reads are often polled, so they are logged at Debug unless they
// get a 5xx.
func Wrap(next http.Handler, log *slog.Logger) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id := r.Header.Get(idHeader)
		if !usableID.MatchString(id) {
			id = uuid.NewString()
		}
		w.Header().Set(idHeader, id)
		w.Header().Set("Request-Id", id) // Where Anthropic's SDKs look.

		began, e := time.Now(), &exchange{ResponseWriter: w}
		next.ServeHTTP(e, r.WithContext(context.WithValue(r.Context(), contextKey{}, e)))

		if r.Method == http.MethodGet && r.URL.Path == "/v1/cluster" && e.status < http.StatusBadRequest {
			return // The app asks all day, which would push everything else out of the log file.
		}
		level := slog.LevelInfo
		if e.status >= http.StatusInternalServerError {
			level = slog.LevelWarn
		} else if reads(r) {
			level = slog.LevelDebug
		}
		details := append([]slog.Attr{
			slog.String("request_id", id), slog.String("method", r.Method), slog.String("path", fmt.Sprintf("%.200s", r.URL.Path)),
			slog.Int("status", cmp.Or(e.status, http.StatusOK)), slog.Int("bytes", e.bytes),
			slog.Int64("ms", time.Since(began).Milliseconds()), slog.String("client", r.RemoteAddr),
		}, e.details...)
		log.LogAttrs(r.Context(), level, "request", details...)
	})
}

// reads also counts the dashboard's /ui routes, which change nothing. It posts to /ui/markdown ten times a
// second.
func reads(r *http.Request) bool {
	return r.Method == http.MethodGet || r.Method == http.MethodHead || r.Method == http.MethodOptions || strings.HasPrefix(r.URL.Path, "/ui/")
}
