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

	"exo/core/cluster"
	"exo/http/internal/access"
	"exo/http/internal/anthropic"
	"exo/http/internal/audio"
	"exo/http/internal/dashboard"
	"exo/http/internal/failover"
	"exo/http/internal/imageinput"
	"exo/http/internal/manage"
	"exo/http/internal/ollama"
	"exo/http/internal/openai"
	"exo/http/internal/relay"
	"exo/http/internal/requestlog"
	"exo/http/internal/rerank"
	"exo/http/internal/route"
	"exo/http/internal/traces"
)

// Management is the node, and what else the routes that show and change the cluster need. [New] sets Keyed.
type Management = manage.API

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
	Management
	// Lifetime ends the dashboard's sampling and its endless streams. If it is nil, there are no charts.
	Lifetime context.Context
	// Pull downloads a model, and returns once some node's inventory lists it.
	Pull    func(ctx context.Context, model cluster.ModelID, progress func(cluster.Download)) error
	Metrics http.Handler
	// RecordUsage counts what each API key uses.
	RecordUsage relay.UsageFunc
	// ReadPDF returns the text of a document that is attached to a chat.
	ReadPDF func(context.Context, []byte) (string, error)
	// TracesDir holds the traces of requests, which are recorded if Tracing is set.
	TracesDir string
	// ImageNetworks are the private networks from which image URLs may be fetched.
	ImageNetworks []netip.Prefix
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
	config.Keyed = config.Guard.ClusterKey != ""
	routes := slices.Concat(
		route.WithRole(cluster.RoleUse, slices.Concat(
			openai.Routes(requests),
			openai.WithErrors(slices.Concat(rerank.Routes(requests), audio.Routes(requests))),
			anthropic.Routes(requests),
			ollama.Routes(requests, config.Pull, config.NodeCommand),
			requests.Routes(),
		)),
		config.Routes(),
		failover.Routes(config.Node.View),
		traceStore.Routes(),
		[]route.Route{{
			Method: http.MethodGet, Path: "/metrics", Streams: "text/plain", Summary: "Give Prometheus its metrics",
			Serve: func(w http.ResponseWriter, r *http.Request) error {
				config.Metrics.ServeHTTP(w, r)
				return nil
			},
		}},
	)
	pages := dashboard.New(config.Lifetime, config.Management)
	pages.ReadPDF = config.ReadPDF
	router := route.Router(pages.Mount(route.WithOpenAPI(routes)), access.Require)
	return requestlog.Wrap(config.Guard.Wrap(router), log)
}
