package manage

import (
	"net/http"

	"exo/core/cluster"
	"exo/http/internal/access"
	"exo/http/internal/jsonio"
	"exo/http/internal/route"
	"exo/http/overview"
)

// Settings edits the node's configuration file. Its errors are for the user to fix.
type Settings interface {
	Read() (overview.Settings, error)
	Change(map[string]any) (overview.Settings, error)
}

func (api API) settingsRoutes() []route.Route {
	routes := []route.Route{
		{Method: http.MethodGet, Path: "/v1/settings", Serve: route.JSON(api.readSettings), Summary: "Show this node's settings"},
		{Method: http.MethodPatch, Path: "/v1/settings", Serve: route.JSONWithBody(api.changeSettings), Body: map[string]any{}, Summary: "Change this node's config.toml"},
		{Method: http.MethodPost, Path: "/v1/restart", Serve: route.JSON(api.restart), Summary: "Restart this node, so that its settings apply"},
	}
	for i, each := range routes {
		routes[i].Role, routes[i].Serve = cluster.RoleManage, func(w http.ResponseWriter, r *http.Request) error {
			if !access.CallerOf(r.Context()).Local { // Settings name any folder, which a cluster's manager has no right to.
				return &jsonio.Problem{Status: http.StatusForbidden, Message: "a node's settings are open only on its own computer, and to no other site's page"}
			}
			return each.Serve(w, r)
		}
	}
	return routes
}

func withStatus(status int, err error) error {
	if err == nil {
		return nil
	}
	return &jsonio.Problem{Status: status, Message: err.Error()}
}

func (api API) readSettings(*http.Request) (any, error) {
	settings, err := api.Settings.Read()
	return settings, withStatus(http.StatusConflict, err)
}

func (api API) changeSettings(_ *http.Request, changes map[string]any) (any, error) {
	settings, err := api.Settings.Change(changes)
	return settings, withStatus(http.StatusBadRequest, err)
}

func (api API) restart(*http.Request) (any, error) {
	return object{"status": "restarting"}, withStatus(http.StatusConflict, api.Restart())
}
