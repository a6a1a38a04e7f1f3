// Package manage serves the routes that show and change the cluster. Most use Python exo's JSON shapes, for
// its clients.
package manage

import (
	"context"
	"errors"
	"net/http"

	"github.com/google/uuid"

	"exo/core/cluster"
	"exo/http/internal/jsonio"
	"exo/http/internal/relay"
	"exo/http/internal/route"
	"exo/http/overview"
)

type object = jsonio.Object

// API serves the routes.
type API struct {
	Node relay.Node
	// Card describes a model.
	Card func(context.Context, cluster.ModelID) (cluster.Card, error)
	// NodeCommand starts or cancels a download on a node, deletes its files or drains it, and waits for the result.
	NodeCommand  func(context.Context, cluster.NodeID, cluster.NodeCommand) error
	Catalog      Catalog
	PeerProblems func() []overview.PeerProblem
	// SkippedCards says why custom card files on this node have no effect. It may be nil.
	SkippedCards func() []string
	Mesh         Mesh
	// PublicURL is where other computers find the API, or is empty.
	PublicURL func() string
	// Keyed says that the node has a cluster key.
	Keyed bool
	// OnboardingFile exists once a user has finished the welcome page.
	OnboardingFile string
	Settings       Settings
	// Restart has the node shut down and start again, unless it would not come back. It does not wait.
	Restart func() error
	// Tracing records a trace of each request.
	Tracing bool
	// Disaggregation enables the routes for instance links.
	Disaggregation bool
}

// serveJSONBody is [route.JSONWithBody], with a bad body reported as a [validationError].
func serveJSONBody[T any](reply func(context.Context, T) (any, error)) route.Handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		var body T
		if err := jsonio.Read(w, r, &body); err != nil {
			return malformed("body", err)
		}
		return route.JSON(func(r *http.Request) (any, error) { return reply(r.Context(), body) })(w, r)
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
