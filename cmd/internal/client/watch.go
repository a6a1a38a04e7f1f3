package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"exo/core"
	"exo/core/cluster"
	"exo/http/overview"
)

const pollInterval = 150 * time.Millisecond

// Cluster returns the node's overview.
func (c *Client) Cluster(ctx context.Context) (view overview.Cluster, err error) {
	ctx, cancel := context.WithTimeout(ctx, viewTimeout)
	defer cancel()
	if err = c.callWithoutTimeout(ctx, http.MethodGet, "/v1/cluster", nil, &view); err == nil && view.Self == "" {
		err = fmt.Errorf("%s is not an exo node", c.URL)
	}
	return view, err
}

// Watch polls the overview until done returns true or an error.
func (c *Client) Watch(ctx context.Context, done func(overview.Cluster) (bool, error)) error {
	for {
		view, err := c.Cluster(ctx)
		if err != nil {
			return err
		}
		if finished, err := done(view); finished || err != nil {
			return err
		}
		if err := Sleep(ctx, pollInterval); err != nil {
			return err
		}
	}
}

// AwaitReady reports an instance's progress until it is ready, parked or deleted.
func (c *Client) AwaitReady(ctx context.Context, id cluster.InstanceID, report func(overview.Instance)) (ready overview.Instance, err error) {
	began, seen := time.Now(), false
	err = c.Watch(ctx, func(view overview.Cluster) (bool, error) {
		i := slices.IndexFunc(view.Instances, func(i overview.Instance) bool { return i.ID == id })
		switch {
		case i < 0 && (seen || time.Since(began) > viewTimeout): // A new instance may take a moment to appear.
			return false, errors.New("it was unloaded before it was ready")
		case i < 0:
			return false, nil
		}
		if ready, seen = view.Instances[i], true; ready.State == core.Parked {
			return false, fmt.Errorf("%s cannot start: %s", ready.Model, ready.Activity)
		} else if ready.State != core.Ready {
			report(ready)
		}
		return ready.State == core.Ready, nil
	})
	return ready, err
}

// Retry repeats a call for up to 10 s while it fails with the given status. The runners of an unloaded
// instance take a moment to release their memory and files.
func Retry(ctx context.Context, status int, call func() error) error {
	for deadline := time.Now().Add(10 * time.Second); ; {
		if err := call(); !HasStatus(err, status) || time.Now().After(deadline) {
			return err
		}
		if err := Sleep(ctx, 2*pollInterval); err != nil {
			return err
		}
	}
}

// Sleep waits for d, or until the context ends.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
