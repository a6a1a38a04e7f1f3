package relay

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"exo/core/cluster"
	"exo/core/inference"
	"exo/http/internal/access"
	"exo/http/internal/jsonio"
	"exo/http/internal/route"
)

// maxIDBytes is above the length of any request's id.
const maxIDBytes = 64

type activeRequest struct {
	caller string
	cancel context.CancelCauseFunc
}

// Routes lists what the package serves.
func (r *Relay) Routes() []route.Route {
	return []route.Route{{
		Method: http.MethodPost, Path: "/v1/cancel/:id", Serve: route.JSON(r.cancel), Summary: "Stop a request, whichever node accepted it",
	}}
}

// VisibleRequests selects the requests that ctx's caller may see and cancel.
func VisibleRequests(ctx context.Context) *cluster.RequestsQuery {
	caller := access.CallerOf(ctx)
	return &cluster.RequestsQuery{Key: caller.ID, AnyKey: caller.Role == cluster.RoleManage}
}

// cancel takes a reply's id in any dialect, or a task's from /state.
func (r *Relay) cancel(request *http.Request) (any, error) {
	id, _, _ := strings.Cut(route.Param(request, "id"), ".")
	id = id[strings.LastIndex(id, "_")+1:]
	query, done := VisibleRequests(request.Context()), jsonio.Object{"message": "Request cancelled.", "command_id": id}
	missing := &jsonio.Problem{Status: http.StatusNotFound, Message: fmt.Sprintf("request %.64q has ended, or came with another key", id)}
	running, _ := r.running.Load(id)
	if own, ok := running.(activeRequest); ok && (query.AnyKey || query.Key == own.caller) {
		own.cancel(jsonio.ErrCancelled)
		return done, nil
	} else if ok || id == "" || len(id) > maxIDBytes {
		return nil, missing
	}

	query.Cancel = inference.RequestID(id)
	results, err := r.Node.Query(request.Context(), "", cluster.Query{Requests: query})
	for _, result := range results {
		if len(result.Requests) > 0 {
			return done, nil
		} else if result.Err != "" {
			err = &cluster.StatusError{Code: cluster.TimedOut, Reason: fmt.Sprintf("node %s may have the request, but %s", result.Node.Short(), result.Err)}
		}
	}
	if err != nil {
		return nil, err
	}
	return nil, missing
}
