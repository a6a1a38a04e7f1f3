package traces

import (
	"fmt"
	"net/http"

	"exo/core/cluster"
	"exo/http/internal/jsonio"
	"exo/http/internal/route"
)

// isoTime writes UTC as +00:00, as Python does.
const isoTime = "2006-01-02T15:04:05.000000-07:00"

type deleteRequest struct {
	Tasks []string `json:"taskIds"`
	// Python exo accepts both camel case and snake case.
	SnakeTasks []string `json:"task_ids"`
}

// Routes lists what the package serves.
func (s *Store) Routes() []route.Route {
	const get = http.MethodGet
	return route.WithRole(cluster.RoleManage, []route.Route{
		{Method: get, Path: "/v1/traces", Serve: route.JSON(s.serveList), Summary: "List this node's traces"},
		{Method: get, Path: "/v1/traces/:id", Serve: s.serveTrace(trace.spanList), Summary: "Show a trace's spans"},
		{Method: get, Path: "/v1/traces/:id/stats", Serve: s.serveTrace(trace.stats), Summary: "Sum a trace up by category and rank"},
		{Method: get, Path: "/v1/traces/:id/raw", Serve: s.serveRaw, Summary: "Download a trace in Chrome's format"},
		{Method: http.MethodPost, Path: "/v1/traces/delete", Serve: route.JSONWithBody(s.serveDelete), Body: deleteRequest{}, Summary: "Delete traces"},
	})
}

func (s *Store) serveList(*http.Request) (any, error) {
	entries, err := s.list()
	if err != nil {
		return nil, err
	}
	listed := []object{}
	for _, e := range entries {
		listed = append(listed, object{"taskId": e.Task, "modelId": e.Model, "createdAt": e.Created.Format(isoTime), "fileSize": e.size})
	}
	return object{"traces": listed}, nil
}

func (t trace) spanList() object {
	spans := []object{}
	for _, s := range t.spans {
		spans = append(spans, object{"name": s.Name, "startUs": s.StartUs, "durationUs": s.DurationUs, "rank": s.Rank, "category": s.Category})
	}
	return object{"taskId": t.Task, "traces": spans}
}

func (s *Store) serveTrace(show func(trace) object) route.Handler {
	return route.JSON(func(r *http.Request) (any, error) {
		task := route.Param(r, "id")
		data, err := s.read(task)
		if err != nil {
			return nil, err
		}
		t, err := decode(data)
		if err != nil {
			return nil, fmt.Errorf("%s is damaged: %w", fileName(task), err)
		}
		return show(t), nil
	})
}

func (s *Store) serveRaw(w http.ResponseWriter, r *http.Request) error {
	task := route.Param(r, "id")
	data, err := s.read(task)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Disposition", fmt.Sprintf("attachment; filename=%q", fileName(task)))
	_, _ = w.Write(data) // An error means that the client has left.
	return nil
}

func (s *Store) serveDelete(_ *http.Request, request deleteRequest) (any, error) {
	if request.Tasks == nil && request.SnakeTasks == nil {
		return nil, jsonio.Invalid("taskIds", "is required")
	}
	request.Tasks = append(request.Tasks, request.SnakeTasks...)
	for _, task := range request.Tasks {
		if _, err := s.path(task); err != nil {
			return nil, err
		}
	}
	byOutcome := map[bool][]string{true: {}, false: {}}
	for _, task := range request.Tasks {
		found, err := s.remove(task)
		if err != nil {
			return nil, err
		}
		byOutcome[found] = append(byOutcome[found], task)
	}
	return object{"deleted": byOutcome[true], "notFound": byOutcome[false]}, nil
}
