package hub

import (
	"context"
	"errors"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strconv"
	"time"
)

const (
	// Someone is waiting for a card, so a hub that is down should be reported soon.
	metadataTries = 3
	fileTries     = 5
	maxRateWait   = 5 * time.Minute
)

var rateLimitReset = regexp.MustCompile(`\bt=(\d+)`)

// retry calls try until it succeeds, fails for good, or has failed tries times in a row.
// A try that reports progress starts the count afresh.
func (h *Client) retry(ctx context.Context, tries int, try func() (progressed bool, err error)) error {
	for failures := 1; ; failures++ {
		progressed, err := try()
		if progressed {
			failures = 1
		}
		if err == nil || ctx.Err() != nil || !transient(err) || failures >= tries {
			return err
		}
		wait := max(h.FirstBackoff<<(failures-1), retryAfter(err)) + rand.N(h.FirstBackoff)
		h.log.Info("asking the hub again", "error", err, "after", wait.Round(100*time.Millisecond))
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// get retries a request for something small.
func (h *Client) get(ctx context.Context, method, path, byteRange string, use func(*http.Response) error) error {
	return h.retry(ctx, metadataTries, func() (bool, error) { return false, h.request(ctx, method, path, byteRange, use) })
}

// transient reports whether an error could be gone on the next try. The local disk's are final.
func transient(err error) bool {
	if status, ok := errors.AsType[*statusError](err); ok {
		return status.code >= 500 || status.code == http.StatusTooManyRequests || status.code == http.StatusRequestTimeout
	}
	_, local := errors.AsType[*fs.PathError](err)
	return !local
}

// retryAfter returns how long the hub has asked to be left alone.
func retryAfter(err error) time.Duration {
	status, ok := errors.AsType[*statusError](err)
	if !ok {
		return 0
	}
	text := status.header.Get("Retry-After")
	// Every reply has a RateLimit header, but only a 429 has run into it.
	if reset := rateLimitReset.FindStringSubmatch(status.header.Get("RateLimit")); reset != nil && status.code == http.StatusTooManyRequests {
		text = reset[1]
	}
	seconds, _ := strconv.ParseUint(text, 10, 32) // Anything else leaves it to the backoff.
	return min(time.Duration(seconds)*time.Second, maxRateWait)
}
