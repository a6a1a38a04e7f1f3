package download

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"
)

// WithStallLimit runs a request to sender, and cancels it if no byte arrives within the limit. The request wraps
// its reply in watch. Time between reads, as on a slow disk, does not count.
func WithStallLimit(ctx context.Context, sender string, limit time.Duration, request func(ctx context.Context, watch func(io.Reader) io.Reader) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(limit, func() { cancel(fmt.Errorf("%s sent nothing for %v", sender, limit)) })
	defer watchdog.Stop()
	if err := request(ctx, func(r io.Reader) io.Reader { return watchedReader{r, watchdog, limit} }); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

type watchedReader struct {
	io.Reader
	watchdog *time.Timer
	limit    time.Duration
}

func (r watchedReader) Read(p []byte) (int, error) {
	r.watchdog.Reset(r.limit)
	defer r.watchdog.Stop()
	return r.Reader.Read(p)
}
