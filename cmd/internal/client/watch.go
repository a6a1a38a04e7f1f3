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
	ctx, cancel := context.WithTimeout(ctx, viewLimit)
	defer cancel()
	if err = c.wait(ctx, http.MethodGet, "/v1/cluster", nil, &view); err == nil && view.Self == "" {
		err = fmt.Errorf("%s is not an exo node", c.URL)
	}
	return view, err
}

// Watch shows the overview to done until that returns true or an error.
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

// AwaitReady reports on an instance until it can answer, or never will.
func (c *Client) AwaitReady(ctx context.Context, id cluster.InstanceID, report func(overview.Instance)) (ready overview.Instance, err error) {
	began, seen := time.Now(), false
	err = c.Watch(ctx, func(view overview.Cluster) (bool, error) {
		i := slices.IndexFunc(view.Instances, func(i overview.Instance) bool { return i.ID == id })
		switch {
		case i < 0 && (seen || time.Since(began) > viewLimit): // The answer to a command can overtake the view.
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

// Insist repeats a call for a while as long as it is refused with the status: the runners of an
// instance that has just been unloaded take a moment to let go of their memory and files.
func Insist(ctx context.Context, status int, call func() error) error {
	for deadline := time.Now().Add(10 * time.Second); ; {
		if err := call(); !Refused(err, status) || time.Now().After(deadline) {
			return err
		}
		if err := Sleep(ctx, 2*pollInterval); err != nil {
			return err
		}
	}
}

// Sleep waits for so long, unless the context ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
