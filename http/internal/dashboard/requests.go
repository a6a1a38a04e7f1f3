package dashboard

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"exo/core"
	"exo/http/overview"
)

// A requestWatch has the latest requests for one live stream, which a silent node must not hold up.
type requestWatch struct {
	latest atomic.Pointer[[]overview.Request]
	asking atomic.Bool
}

// poll asks again, and returns the last answer if the new one is late. It asks nothing of a cluster that
// shows no sign of a request.
func (w *requestWatch) poll(ctx context.Context, view core.View, ask func(context.Context) (overview.Requests, error)) []overview.Request {
	if !mayHaveRequests(view) {
		w.latest.Store(nil)
	} else if w.asking.CompareAndSwap(false, true) {
		answered := make(chan struct{})
		go func() {
			defer close(answered)
			defer w.asking.Store(false)
			found, _ := ask(ctx) // After an error there is nothing to show.
			w.latest.Store(&found.Requests)
		}()
		select {
		case <-answered:
		case <-time.After(frameInterval / 4):
		}
	}
	if latest := w.latest.Load(); latest != nil {
		return *latest
	}
	return nil
}

func mayHaveRequests(view core.View) bool {
	for instance := range view.State.Specs() {
		if view.Condition(instance.ID) == core.Starting {
			return true
		}
	}
	return view.Requests > 0 || slices.ContainsFunc(view.Nodes, func(n core.NodeView) bool {
		busy := len(n.Status.LoadRequests) > 0
		for _, report := range n.Status.Runners {
			busy = busy || len(report.Requests) > 0
		}
		return busy
	})
}
