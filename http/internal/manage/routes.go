package manage

import (
	"net/http"
	"slices"

	"exo/core/cluster"
	"exo/http/internal/route"
	"exo/http/internal/sse"
)

// Routes lists what the package serves.
func (api API) Routes() []route.Route {
	const get, post, remove = http.MethodGet, http.MethodPost, http.MethodDelete
	models := route.WithErrorWriter(writeVendorError, route.AlsoUnder("/ollama", []route.Route{
		{Method: get, Path: "/v1/models", Serve: api.listModels(servable), Query: []string{"status"}, Summary: "List the models that can answer"},
		{Method: get, Path: "/v1/models/*id", Serve: serveJSON(api.model), Summary: "Describe a model that can answer"},
	}))
	return slices.Concat(models, api.downloadRoutes(), api.layoutRoutes(), api.linkRoutes(), api.memberRoutes(), api.keyRoutes(), route.WithErrorWriter(writeError, []route.Route{
		{Method: get, Path: "/healthz", Serve: serveJSON(api.alive), Open: true, Summary: "Say that the node runs"},
		{Method: get, Path: "/readyz", Serve: serveJSON(api.ready), Open: true, Summary: "Say whether the node can take requests"},
		{Method: get, Path: "/node_id", Serve: serveJSON(api.nodeID), Summary: "Give this node's id"},
		{Method: get, Path: "/onboarding", Serve: serveJSON(api.onboarding), Summary: "Say whether this node's first steps have been completed"},
		{Method: post, Path: "/onboarding", Serve: serveJSON(api.completeOnboarding), Role: cluster.RoleUse, Summary: "Mark this node's first steps as completed"},
		{Method: get, Path: "/v1/feature-flags", Serve: serveJSON(api.featureFlags), Summary: "Say which optional features are on"},

		{Method: get, Path: "/v1/cluster", Serve: serveJSON(api.cluster), Summary: "Sum up the cluster, with its warnings and latest incidents"},
		{Method: get, Path: "/state", Serve: serveJSON(api.state), Summary: "Show the cluster as this node sees it"},
		{Method: get, Path: "/state/*path", Serve: serveJSON(api.state), Summary: "Show a part of the state"},
		{Method: get, Path: "/events", Serve: serveJSON(api.events), Summary: "Show the retained log"},
		{Method: get, Path: "/models", Serve: api.listModels(api.known), Query: []string{"status", "fit"}, Summary: "List the known models"},
		{Method: get, Path: "/models/search", Serve: serveJSON(api.searchModels), Query: []string{"query", "limit"}, Summary: "Search the hub"},
		{Method: post, Path: "/models/add", Serve: serveJSONBody(api.addModel), Body: addRequest{}, Summary: "Add a model to the cluster's catalogue"},
		{Method: remove, Path: "/models/custom/*id", Serve: serveJSON(api.removeModel), Summary: "Remove a custom card"},

		{Method: post, Path: "/place_instance", Serve: serveJSONBody(api.placeInstance), Body: placeRequest{}, Summary: "Serve a model, downloading it if need be"},
		{Method: post, Path: "/instance", Serve: serveJSONBody(api.createInstance), Body: createRequest{}, Summary: "Serve a model as it was previewed"},
		{Method: get, Path: "/instance/:id", Serve: serveJSON(api.getInstance), Summary: "Show an instance"},
		{Method: remove, Path: "/instance/:id", Serve: serveJSON(api.deleteInstance), Summary: "Delete an instance"},
		{Method: get, Path: "/instance/previews", Serve: serveJSON(api.previews), Query: previewsQuery, Summary: "List the ways in which a model could be placed"},
		{Method: get, Path: "/instance/placement", Serve: serveJSON(api.placement), Query: placementQuery, Summary: "Show where a model would be placed"},
		{
			Method: get, Path: "/instance/await", Serve: api.await, Query: []string{"model_id", "timeout_seconds"}, Streams: sse.ContentType,
			Summary: "Wait until a model has an instance",
		},
	}))
}
