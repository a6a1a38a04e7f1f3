package models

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
)

const (
	defaultEndpoint = "https://huggingface.co"
	maxRedirects    = 10
)

// A hub is a client of the Hugging Face hub, or of a mirror.
type hub struct {
	endpoint, token string
	client          *http.Client
	log             *slog.Logger
	// stallLimit is how long a request may go without a byte. Nothing limits its total time.
	stallLimit   time.Duration
	firstBackoff time.Duration
	// rangeBytes is the least that is worth a connection of its own.
	rangeBytes int64
	headers    headerCache
}

func newHub(config Config) *hub {
	// Parallel files get a connection each, since HTTP/2 would squeeze them through one.
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	transport := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		Protocols:           &protocols,
		DisableCompression:  true, // Ranges and sizes are those of the plain bytes.
		MaxIdleConnsPerHost: parallelReads,
		IdleConnTimeout:     30 * time.Second,
		TLSHandshakeTimeout: 30 * time.Second,
	}
	return &hub{
		endpoint:     strings.TrimRight(cmp.Or(config.Endpoint, defaultEndpoint), "/"),
		token:        strings.TrimSpace(config.Token),
		client:       &http.Client{Transport: transport, CheckRedirect: guardToken},
		log:          config.Log,
		stallLimit:   30 * time.Second,
		firstBackoff: time.Second,
		rangeBytes:   32 << 20,
	}
}

// guardToken is stricter than net/http, which passes credentials to subdomains and other ports.
func guardToken(next *http.Request, via []*http.Request) error {
	if len(via) >= maxRedirects {
		return errors.New("too many redirects")
	}
	if first := via[0].URL; next.URL.Scheme != first.Scheme || next.URL.Host != first.Host {
		next.Header.Del("Authorization")
	}
	return nil
}

// A statusError is a reply other than the content asked for.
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

// request makes one request, and has use read a successful reply. byteRange may be empty.
func (h *hub) request(ctx context.Context, method, path, byteRange string, use func(*http.Response) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(h.stallLimit, func() { cancel(fmt.Errorf("the hub sent nothing for %v", h.stallLimit)) })
	defer watchdog.Stop()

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
	reply, err := h.client.Do(req)
	if err != nil {
		// Unwrapped, the error does not quote a redirect's signed URL.
		return cmp.Or(context.Cause(ctx), errors.Unwrap(err), err)
	}
	defer func() { _ = reply.Body.Close() }()
	if reply.StatusCode != http.StatusOK && reply.StatusCode != http.StatusPartialContent {
		return &statusError{reply.StatusCode, reply.Header}
	}
	reply.Body = watchedBody{reply.Body, watchdog, h.stallLimit}
	if err := use(reply); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

// A watchedBody runs a watchdog while it waits for the network, but not for a slow disk.
type watchedBody struct {
	io.ReadCloser
	watchdog *time.Timer
	limit    time.Duration
}

func (b watchedBody) Read(p []byte) (int, error) {
	b.watchdog.Reset(b.limit)
	defer b.watchdog.Stop()
	return b.ReadCloser.Read(p)
}

var errWrongRange = errors.New("the hub sent another range than the one asked for")

// startOf returns the offset in the file at which a reply's body begins.
func startOf(reply *http.Response) (offset int64, err error) {
	if reply.StatusCode == http.StatusPartialContent {
		if _, err := fmt.Sscanf(reply.Header.Get("Content-Range"), "bytes %d-", &offset); err != nil {
			return 0, errors.New("the hub sent part of a file without saying which")
		}
	}
	return offset, nil
}
