// Package hub is an HTTP client of the Hugging Face hub and its mirrors.
package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"exo/storage/models/internal/download"
	"exo/storage/models/internal/inspect"
)

const (
	defaultEndpoint = "https://huggingface.co"
	maxRedirects    = 10
)

// A Client talks to the Hugging Face hub, or to a mirror. Its exported fields may be changed before first use.
type Client struct {
	// StallLimit is how long a request may go without a byte. Nothing limits its total time.
	StallLimit   time.Duration
	FirstBackoff time.Duration
	// MinRangeBytes is the smallest range that is worth its own connection.
	MinRangeBytes int64

	endpoint, token string
	client          *http.Client
	log             *slog.Logger
	headers         inspect.HeaderCache
}

// New returns a client. An empty endpoint means huggingface.co. The token is sent nowhere else.
func New(endpoint, token string, log *slog.Logger) *Client {
	// HTTP/1 gives each parallel download its own connection. HTTP/2 would multiplex them on one.
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	transport := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		Protocols:           &protocols,
		DisableCompression:  true, // Ranges and sizes refer to uncompressed bytes.
		MaxIdleConnsPerHost: inspect.ParallelReads,
		IdleConnTimeout:     30 * time.Second,
		TLSHandshakeTimeout: 30 * time.Second,
	}
	return &Client{
		endpoint:      strings.TrimRight(cmp.Or(endpoint, defaultEndpoint), "/"),
		token:         strings.TrimSpace(token),
		client:        &http.Client{Transport: transport, CheckRedirect: checkRedirect},
		log:           log,
		StallLimit:    30 * time.Second,
		FirstBackoff:  time.Second,
		MinRangeBytes: 32 << 20,
	}
}

// checkRedirect is stricter than net/http, which passes credentials to subdomains and other ports.
func checkRedirect(next *http.Request, via []*http.Request) error {
	if len(via) >= maxRedirects {
		return errors.New("too many redirects")
	}
	if first := via[0].URL; next.URL.Scheme != first.Scheme || next.URL.Host != first.Host {
		next.Header.Del("Authorization")
	}
	return nil
}

// A statusError is an HTTP status other than 200 or 206.
type statusError struct {
	code   int
	header http.Header
}

func (e *statusError) Error() string {
	return fmt.Sprintf("the hub answered %d %s", e.code, http.StatusText(e.code))
}

func hasStatus(err error, code int) bool {
	status, ok := errors.AsType[*statusError](err)
	return ok && status.code == code
}

// request makes one request, and passes a successful reply to use. byteRange may be empty.
func (h *Client) request(ctx context.Context, method, path, byteRange string, use func(*http.Response) error) error {

	req, err := http.NewRequestWithContext(ctx, method, h.endpoint+path, nil)
	if err != nil {
		return err
	}
	req.Header.Set("User-Agent", "exo")
	req.Header.Set("Accept-Encoding", "identity")
	if h.token != "" {
		req.Header.Set("Authorization", "Bearer "+h.token)
	}
	if byteRange != "" {
		req.Header.Set("Range", "bytes="+byteRange)
	}
	return download.WithStallLimit(ctx, "the hub", h.StallLimit, func(ctx context.Context, watch func(io.Reader) io.Reader) error {
		reply, err := h.client.Do(req.WithContext(ctx))
		if err != nil {
			// Unwrapped, the error does not quote a redirect's signed URL.
			return cmp.Or(errors.Unwrap(err), err)
		}
		defer reply.Body.Close()
		if reply.StatusCode != http.StatusOK && reply.StatusCode != http.StatusPartialContent {
			return &statusError{reply.StatusCode, reply.Header}
		}
		reply.Body = io.NopCloser(watch(reply.Body))
		return use(reply)
	})
}

// startOf returns the offset in the file at which a reply's body begins.
func startOf(reply *http.Response) (offset int64, err error) {
	if reply.StatusCode == http.StatusPartialContent {
		if _, err := fmt.Sscanf(reply.Header.Get("Content-Range"), "bytes %d-", &offset); err != nil {
			return 0, errors.New("the hub sent part of a file without saying which")
		}
	}
	return offset, nil
}
