package dashboard

import (
	"context"
	"slices"
	"sync/atomic"

	"exo/core"
	"exo/http/overview"
)

// A requestWatch has the latest requests for one live stream, which never waits for a silent node.
type requestWatch struct {
	latest atomic.Pointer[[]overview.Request]
	asking atomic.Bool
}

// poll returns the last answer, and asks again. It asks nothing of a cluster that shows no sign of a request.
func (w *requestWatch) poll(ctx context.Context, view core.View, ask func(context.Context) (overview.Requests, error)) []overview.Request {
	if !mayHaveRequests(view) {
		w.latest.Store(nil)
	} else if w.asking.CompareAndSwap(false, true) {
		go func() {
			defer w.asking.Store(false)
			found, _ := ask(ctx) // After an error there is nothing to show.
			w.latest.Store(&found.Requests)
		}()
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
