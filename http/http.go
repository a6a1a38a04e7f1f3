// Package http is a node's API. Each dialect (OpenAI's, Anthropic's, Ollama's) has a package that
// translates it into the core's one request type.
package http

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"net/netip"
	"slices"

	"exo/core"
	"exo/core/cluster"
	"exo/core/inference"
	"exo/core/input"
	"exo/http/internal/access"
	"exo/http/internal/anthropic"
	"exo/http/internal/dashboard"
	"exo/http/internal/imageinput"
	"exo/http/internal/manage"
	"exo/http/internal/ollama"
	"exo/http/internal/openai"
	"exo/http/internal/relay"
	"exo/http/internal/requestlog"
	"exo/http/internal/route"
	"exo/http/internal/traces"
	"exo/http/overview"
)

// Node is all that the API needs of a node. An error that is a [*cluster.StatusError] is passed on to the
// client with its reason.
type Node interface {
	// Submit returns once the cluster has stored or refused the command.
	Submit(context.Context, cluster.Command) (cluster.Answer, error)
	// Ask runs a membership or API key operation.
	Ask(context.Context, input.AccessOp) (cluster.Answer, error)
	// Generate runs a request until it or the context ends. If outputs closes without a Finish, why returns
	// the reason.
	Generate(context.Context, input.Generate) (outputs <-chan *inference.Output, why func() error)
	View() core.View
}

// A PeerProblem is a known node that this one cannot connect to.
type PeerProblem = overview.PeerProblem

// A Guard authenticates callers.
type Guard = access.Guard

// A Keyring holds the API keys that are valid.
type Keyring = access.Keyring

// Catalog describes models, whether or not a node has them.
type Catalog = manage.Catalog

// A HubModel is a result of a search on the hub.
type HubModel = manage.HubModel

// Config connects the API to the rest of a node.
type Config struct {
	Node Node
	// Lifetime ends the dashboard's sampling and its endless streams. If it is nil, there are no charts.
	Lifetime context.Context
	// Card describes a model.
	Card func(context.Context, cluster.ModelID) (cluster.Card, error)
	// Pull downloads a model, and returns once some node's inventory lists it.
	Pull func(ctx context.Context, model cluster.ModelID, progress func(cluster.Download)) error
	// NodeCommand starts or cancels a download on a node, or deletes its files, and waits for the result.
	NodeCommand  func(context.Context, cluster.NodeID, cluster.NodeCommand) error
	Catalog      Catalog
	PeerProblems func() []PeerProblem
	Mesh         manage.Mesh
	Metrics      http.Handler
	// RecordUsage counts what each API key uses.
	RecordUsage relay.UsageFunc
	// PublicURL is where other computers find the API, or is empty.
	PublicURL func() string
	// ReadPDF returns the text of a document that is attached to a chat.
	ReadPDF func(context.Context, []byte) (string, error)
	// OnboardingFile exists once a user has finished the welcome page.
	OnboardingFile string
	// TracesDir holds the traces of text requests, which are recorded if Tracing is set.
	TracesDir string
	Tracing   bool
	// ImageNetworks are the private networks from which image URLs may be fetched.
	ImageNetworks []netip.Prefix
	// Disaggregation enables the routes for instance links.
	Disaggregation bool
	// Log gets a line for each request. It may be nil.
	Log   *slog.Logger
	Guard Guard
}

// New returns the handler of every route.
func New(config Config) http.Handler {
	requests := &relay.Relay{Node: config.Node, Catalog: config.Catalog.BuiltIn, Images: imageinput.Fetcher{Allowed: config.ImageNetworks}, RecordUsage: config.RecordUsage}
	log, traceStore := cmp.Or(config.Log, slog.New(slog.DiscardHandler)), &traces.Store{Dir: config.TracesDir}
	if config.Tracing {
		requests.Node = traces.Recorder{Node: config.Node, Store: traceStore, Log: log}
	}
	management := manage.API{
		Node: config.Node, Card: config.Card, NodeCommand: config.NodeCommand, PeerProblems: config.PeerProblems, OnboardingFile: config.OnboardingFile,
		Catalog: config.Catalog, Tracing: config.Tracing, Disaggregation: config.Disaggregation, Keyed: config.Guard.ClusterKey != "",
		Mesh: config.Mesh, PublicURL: config.PublicURL,
	}
	routes := slices.Concat(
		route.WithRole(cluster.RoleUse, slices.Concat(
			openai.Routes(requests),
			anthropic.Routes(requests),
			ollama.Routes(ollama.Config{Relay: requests, Submit: config.Node.Submit, Pull: config.Pull}),
			requests.Routes(),
		)),
		management.Routes(),
		traceStore.Routes(),
		[]route.Route{{
			Method: http.MethodGet, Path: "/metrics", Streams: "text/plain", Summary: "Give Prometheus its metrics",
			Serve: func(w http.ResponseWriter, r *http.Request) error {
				config.Metrics.ServeHTTP(w, r)
				return nil
			},
		}},
	)
	pages := dashboard.New(config.Lifetime, management)
	pages.ReadPDF = config.ReadPDF
	router := route.Router(pages.Mount(route.WithOpenAPI(routes)), access.Require)
	return requestlog.Wrap(config.Guard.Wrap(router), log)
}
