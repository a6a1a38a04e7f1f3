// Package manage serves the routes that show and change the cluster. Most use Python exo's JSON shapes, for
// its clients.
package manage

import (
	"context"
	"errors"
	"net/http"

	"github.com/google/uuid"

	"exo/core"
	"exo/core/cluster"
	"exo/core/input"
	"exo/http/internal/jsonio"
	"exo/http/overview"
)

type object = jsonio.Object

// A Cluster is what these routes need of a node.
type Cluster interface {
	Submit(context.Context, cluster.Command) (cluster.Answer, error)
	Ask(context.Context, input.AccessOp) (cluster.Answer, error)
	View() core.View
}

// API serves the routes.
type API struct {
	Node         Cluster
	Card         func(context.Context, cluster.ModelID) (cluster.Card, error)
	NodeCommand  func(context.Context, cluster.NodeID, cluster.NodeCommand) error
	Catalog      Catalog
	PeerProblems func() []overview.PeerProblem
	Mesh         Mesh
	// PublicURL is where other computers find the API, or is empty.
	PublicURL func() string
	// Keyed says that the node has a cluster key.
	Keyed bool
	// OnboardingFile exists once a user has finished the welcome page.
	OnboardingFile string
	Tracing        bool
	Disaggregation bool
}

// serveJSON serves a route whose reply is one value.
func serveJSON(reply func(*http.Request) (any, error)) func(http.ResponseWriter, *http.Request) error {
	return func(w http.ResponseWriter, r *http.Request) error {
		value, err := reply(r)
		if err == nil {
			jsonio.Write(w, http.StatusOK, value)
		}
		return err
	}
}

// serveJSONBody is serveJSON for a route that has a body.
func serveJSONBody[T any](reply func(context.Context, T) (any, error)) func(http.ResponseWriter, *http.Request) error {
	return func(w http.ResponseWriter, r *http.Request) error {
		var body T
		if err := jsonio.Read(w, r, &body); err != nil {
			return malformed("body", err)
		}
		return serveJSON(func(r *http.Request) (any, error) { return reply(r.Context(), body) })(w, r)
	}
}

func (api API) submit(ctx context.Context, command cluster.Command) (cluster.CommandID, cluster.Answer, error) {
	command.ID = cluster.CommandID(uuid.NewString())
	answer, err := api.Node.Submit(ctx, command)
	return command.ID, answer, err
}

func (api API) cardNamedBy(ctx context.Context, field string, model cluster.ModelID) (cluster.Card, error) {
	card, err := api.Card(ctx, model)
	if err != nil && jsonio.AsProblem(err).Status == http.StatusBadRequest {
		return card, jsonio.Invalid(field, "%v", err)
	}
	return card, err
}

// A validationError is a malformed body or query. It is sent as a 422 in FastAPI's format, as Python exo
// does.
type validationError struct {
	*jsonio.Problem
	part string
}

func malformed(part string, err error) error {
	if p := jsonio.AsProblem(err); p.Status == http.StatusBadRequest {
		return validationError{p, part}
	}
	return err
}

func writeError(w http.ResponseWriter, err error) {
	f, ok := errors.AsType[validationError](err)
	if !ok {
		jsonio.WriteError(w, err)
		return
	}
	location := []string{f.part}
	if f.Field != "" {
		location = append(location, f.Field)
	}
	jsonio.Write(w, http.StatusUnprocessableEntity, object{
		"detail": []object{{"type": "value_error", "loc": location, "msg": f.Message, "input": nil}},
	})
}

func size(bytes int64) object { return object{"inBytes": bytes} }

// tagged wraps a value in the name of its variant.
func tagged(tag string, value object) object { return object{tag: value} }

// list keeps an empty slice from being written as null.
func list[T any](items []T) []T { return append([]T{}, items...) }
