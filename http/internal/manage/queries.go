package manage

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strconv"

	"exo/core/cluster"
	"exo/http/internal/jsonio"
	"exo/http/internal/relay"
	"exo/http/internal/route"
	"exo/http/overview"
)

const (
	defaultLogLines, maxLogLines = 100, 1000
	maxCursorBytes               = 64
)

// Requests asks every node for the requests that ctx's caller may see.
func (api API) Requests(ctx context.Context) (overview.Requests, error) {
	results, err := api.Node.Query(ctx, "", cluster.Query{Requests: relay.VisibleRequests(ctx)})
	return overview.RequestsIn(api.Node.View(), results), err
}

func (api API) listRequests(r *http.Request) (any, error) { return api.Requests(r.Context()) }

// Usage asks every node what each key has used.
func (api API) Usage(ctx context.Context) (overview.Usage, error) {
	results, err := api.Node.Query(ctx, "", cluster.Query{Usage: true})
	return overview.UsageIn(results), err
}

func (api API) listUsage(r *http.Request) (any, error) { return api.Usage(r.Context()) }

func (api API) readLog(r *http.Request) (any, error) {
	query, node := r.URL.Query(), cluster.NodeID(route.Param(r, "id"))
	lines, err := strconv.Atoi(cmp.Or(query.Get("lines"), strconv.Itoa(defaultLogLines)))
	if err != nil || lines < 0 || lines > maxLogLines {
		return nil, malformed("query", jsonio.Invalid("lines", "must be from 0 to %d, not %.40q", maxLogLines, query.Get("lines")))
	} else if len(query.Get("after")) > maxCursorBytes {
		return nil, malformed("query", jsonio.Invalid("after", "must be the cursor of an earlier reply"))
	}
	results, err := api.Node.Query(r.Context(), cmp.Or(node, api.Node.View().Self), cluster.Query{Log: &cluster.LogQuery{After: query.Get("after"), Lines: lines}})
	if err != nil {
		return nil, err
	} else if results[0].Err != "" {
		return nil, &cluster.StatusError{Code: cluster.Unavailable, Reason: fmt.Sprintf("cannot read the log of node %s: %s", node.Short(), results[0].Err)}
	}
	return overview.Log{Lines: list(results[0].Lines), Cursor: results[0].Cursor}, nil
}
