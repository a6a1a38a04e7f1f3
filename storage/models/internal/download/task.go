// Package download fetches one file from any [Origin]: resumably, in parallel ranges, and checked against its
// hash.
package download

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"exo/storage/models/internal/manifest"
)

// An Origin requests bytes [from, to) of a file, and passes the body to use. start is the body's offset in
// the file, which is lower than from if the server ignored the range.
type Origin func(ctx context.Context, name string, from, to int64, use func(start int64, body io.Reader) error) error

// Errors that another try or another origin may cure.
var (
	ErrWrongHash  = errors.New("its content does not match its hash")
	ErrWrongRange = errors.New("the hub sent another range than the one asked for")
)

// A Task is the download of one file into a folder.
type Task struct {
	File manifest.File
	Dir  string
	From Origin
	// MinRangeBytes is the smallest range that is worth its own connection. Zero starts no parallel ranges.
	MinRangeBytes int64
	// Retry, if set, calls try until it succeeds or is not worth repeating.
	Retry func(try func() (progressed bool, err error)) error
}

// Run resumes the file's partial copy, whichever origin began it, and gives the file its final name.
func (t Task) Run(ctx context.Context) error {
	if t.MinRangeBytes > 0 {
		if err := splitIntoRanges(t.File, t.Dir, t.MinRangeBytes); err != nil {
			return err
		}
	}
	if err := t.fillGaps(ctx); err != nil {
		return err
	}
	return writePartial(ctx, t.File, t.Dir, func(p *partial) error {
		// Only passing the furthest offset so far counts as progress, so restarts cannot go on for ever.
		furthest := min(p.size, t.File.Size)
		return t.retry(func() (progressed bool, err error) {
			resumed := p.size > 0
			if err = p.finish(ctx, t.From); t.Retry == nil && resumed && errors.Is(err, ErrWrongHash) {
				err = p.finish(ctx, t.From) // The wrong bytes may have come from another origin.
			}
			progressed, furthest = p.size > furthest, max(p.size, furthest)
			return progressed, err
		})
	})
}

func (t Task) retry(try func() (bool, error)) error {
	if t.Retry != nil {
		return t.Retry(try)
	}
	_, err := try()
	return err
}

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
