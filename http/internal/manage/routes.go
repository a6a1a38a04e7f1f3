package manage

import (
	"net/http"
	"slices"

	"exo/core/cluster"
	"exo/http/internal/route"
	"exo/http/internal/sse"
	"exo/http/overview"
)

// Routes lists what the package serves.
func (api API) Routes() []route.Route {
	const get, post, remove = http.MethodGet, http.MethodPost, http.MethodDelete
	models := route.WithErrorWriter(writeVendorError, route.AlsoUnder("/ollama", []route.Route{
		{Method: get, Path: "/v1/models", Serve: api.listModels(servable, true), Query: []string{"status"}, Summary: "List the models that can answer"},
		{Method: get, Path: "/v1/models/*id", Serve: route.JSON(api.model), Summary: "Describe a model that can answer"},
	}))
	return slices.Concat(models, api.linkRoutes(), api.settingsRoutes(), route.WithErrorWriter(writeError, []route.Route{
		{Method: get, Path: "/healthz", Serve: route.JSON(api.alive), Open: true, Summary: "Say that the node runs"},
		{Method: get, Path: "/readyz", Serve: route.JSON(api.ready), Open: true, Summary: "Say whether the node can take requests"},
		{Method: get, Path: "/node_id", Serve: route.JSON(api.nodeID), Summary: "Give this node's id"},
		{Method: get, Path: "/onboarding", Serve: route.JSON(api.onboarding), Summary: "Say whether this node's first steps have been completed"},
		{Method: post, Path: "/onboarding", Serve: route.JSON(api.completeOnboarding), Role: cluster.RoleUse, Summary: "Mark this node's first steps as completed"},
		{Method: get, Path: "/v1/feature-flags", Serve: route.JSON(api.featureFlags), Summary: "Say which optional features are on"},

		{Method: get, Path: "/v1/cluster", Serve: route.JSON(api.cluster), Summary: "Sum up the cluster, with its warnings and latest incidents"},
		{Method: get, Path: "/state", Serve: route.JSON(api.state), Summary: "Show the cluster as this node sees it"},
		{Method: get, Path: "/state/*path", Serve: route.JSON(api.state), Summary: "Show a part of the state"},
		{Method: get, Path: "/events", Serve: route.JSON(api.events), Summary: "Show the retained log"},
		{Method: get, Path: "/models", Serve: api.listModels(api.known, false), Query: []string{"status", "fit"}, Summary: "List the known models"},
		{Method: get, Path: "/models/search", Serve: route.JSON(api.searchModels), Query: []string{"query", "limit"}, Summary: "Search the hub"},
		{Method: get, Path: "/models/resolve", Serve: route.JSON(api.resolveModel), Query: []string{"model"}, Summary: "Give the id that a name stands for"},
		{Method: get, Path: "/models/show", Serve: route.JSON(api.describeModel), Query: []string{"model"}, Summary: "Describe a model or an alias, with its defaults and template"},
		{Method: post, Path: "/models/add", Serve: serveJSONBody(api.addModel), Body: addRequest{}, Summary: "Add a model to the cluster's catalogue"},
		{Method: remove, Path: "/models/custom/*id", Serve: route.JSON(api.removeModel), Summary: "Remove a custom card"},

		{Method: post, Path: "/place_instance", Serve: serveJSONBody(api.placeInstance), Body: placeRequest{}, Summary: "Serve a model, downloading it if need be"},
		{Method: post, Path: "/instance", Serve: serveJSONBody(api.createInstance), Body: createRequest{}, Summary: "Serve a model as it was previewed"},
		{Method: get, Path: "/instance/:id", Serve: route.JSON(api.getInstance), Summary: "Show an instance"},
		{Method: remove, Path: "/instance/:id", Serve: route.JSON(api.deleteInstance), Summary: "Delete an instance"},
		{Method: get, Path: "/instance/previews", Serve: route.JSON(api.previews), Query: previewsQuery, Summary: "List the ways in which a model could be placed"},
		{Method: get, Path: "/instance/placement", Serve: route.JSON(api.placement), Query: placementQuery, Summary: "Show where a model would be placed"},
		{
			Method: get, Path: "/instance/await", Serve: api.await, Query: []string{"model_id", "timeout_seconds"}, Streams: sse.ContentType,
			Summary: "Wait until a model has an instance",
		},

		{Method: post, Path: "/download/start", Serve: serveJSONBody(api.startDownload), Body: startRequest{}, Summary: "Download a model to a node"},
		{Method: post, Path: "/download/cancel", Serve: serveJSONBody(api.cancelDownload), Body: cancelRequest{}, Summary: "Stop a download, and keep what has arrived"},
		{Method: remove, Path: "/download/:node/*model", Serve: route.JSON(api.deleteDownload), Summary: "Delete a model's files from a node"},

		// These preview and create instances in the overview's types, for the CLI and the dashboard.
		{Method: get, Path: "/v1/placement", Serve: route.JSON(api.chosenLayout), Query: placementQuery, Summary: "Show the layout that placement would choose"},
		{Method: get, Path: "/v1/layouts", Serve: route.JSON(api.listLayouts), Query: previewsQuery, Summary: "List a model's layouts, the fastest first"},
		{Method: post, Path: "/v1/instances", Serve: serveJSONBody(api.createFromLayout), Body: layoutRequest{}, Summary: "Serve a model in a given layout"},

		{Method: get, Path: "/v1/aliases", Serve: route.JSON(api.listAliases), Role: cluster.RoleManage, Summary: "List the aliases"},
		{Method: post, Path: "/v1/aliases", Serve: serveJSONBody(api.setAlias), Body: overview.Alias{}, Summary: "Make or replace an alias"},
		{Method: remove, Path: "/v1/aliases/*name", Serve: route.JSON(api.removeAlias), Summary: "Remove an alias"},

		{Method: get, Path: "/v1/requests", Serve: route.JSON(api.listRequests), Summary: "List the requests in flight on every node"},
		{Method: get, Path: "/v1/usage", Serve: route.JSON(api.listUsage), Role: cluster.RoleManage, Summary: "Sum up what each API key has used"},
		{
			Method: get, Path: "/v1/nodes/:id/log", Serve: route.JSON(api.readLog), Query: []string{"lines", "after"}, Role: cluster.RoleManage,
			Summary: "Read the last lines of a node's log",
		},

		{Method: get, Path: "/v1/members", Serve: route.JSON(api.listMembers), Summary: "List the cluster's members, running or not"},
		{Method: remove, Path: "/v1/members/:id", Serve: route.JSON(api.removeMember), Summary: "Shut a member out for good"},
		{Method: post, Path: "/v1/nodes/:id/drain", Serve: route.JSON(api.drain(cluster.Drain)), Summary: "Move a node's shards away, and give it no others"},
		{Method: remove, Path: "/v1/nodes/:id/drain", Serve: route.JSON(api.drain(cluster.Undrain)), Summary: "Let a drained node hold shards again"},
		{Method: post, Path: "/v1/invitations", Serve: route.JSON(api.invite), Summary: "Make a code with which one node can join"},
		{Method: post, Path: "/v1/join", Serve: serveJSONBody(api.join), Body: joinRequest{}, Summary: "Join the cluster that gave a code"},

		{Method: get, Path: "/v1/keys", Serve: route.JSON(api.listKeys), Role: cluster.RoleManage, Summary: "List the API keys"},
		{Method: post, Path: "/v1/keys", Serve: serveJSONBody(api.createKey), Body: keyRequest{}, Summary: "Make an API key, and show it this once"},
		{Method: remove, Path: "/v1/keys/:name", Serve: route.JSON(api.revokeKey), Summary: "Revoke an API key, and end its requests"},
	}))
}
