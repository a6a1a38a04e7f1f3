package manage

import (
	"net/http"

	"exo/http/internal/route"
)

// Routes lists what the package serves.
func (api API) Routes() []route.Route {
	return []route.Route{
		{Method: http.MethodGet, Path: "/v1/models", Handle: api.Models, Summary: "List the models that can answer"},
		{Method: http.MethodGet, Path: "/node_id", Handle: api.NodeID, Summary: "Give this node's id"},
		{Method: http.MethodGet, Path: "/state", Handle: api.State, Summary: "Show the cluster as this node sees it"},
		{Method: http.MethodGet, Path: "/state/*path", Handle: api.State, Summary: "Show a part of the state"},
		{Method: http.MethodPost, Path: "/place_instance", Handle: api.PlaceInstance, Summary: "Serve a model, downloading it if need be", Body: placeRequest{}},
		{Method: http.MethodGet, Path: "/instance/:id", Handle: api.GetInstance, Summary: "Show an instance"},
		{Method: http.MethodDelete, Path: "/instance/:id", Handle: api.DeleteInstance, Summary: "Delete an instance"},
	}
}
