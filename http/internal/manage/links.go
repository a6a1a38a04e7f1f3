package manage

import (
	"cmp"
	"context"
	"net/http"

	"github.com/google/uuid"

	"exo/core"
	"exo/core/cluster"
	"exo/http/internal/jsonio"
	"exo/http/internal/route"
)

const maxLinked = 256

var errLinksOff = &jsonio.Problem{
	Status: http.StatusNotFound, Message: "instance links are off; start the nodes with --disaggregation or ENABLE_DISAGGREGATION=true",
}

func (api API) linkRoutes() []route.Route {
	routes := []route.Route{
		{
			Method: http.MethodGet, Path: "/v1/instance-links/preview", Serve: route.JSON(api.previewPair), Query: []string{"model_id", "context_length", "kv_bits"},
			Summary: "Show where a model would prefill and where it would decode",
		},
		{Method: http.MethodPost, Path: "/v1/instance-links", Serve: api.putLink, Body: linkRequest{}, Summary: "Link instances that prefill to ones that decode"},
		{Method: http.MethodPut, Path: "/v1/instance-links/:id", Serve: api.putLink, Body: linkRequest{}, Summary: "Make or replace a link"},
		{Method: http.MethodDelete, Path: "/v1/instance-links/:id", Serve: route.JSON(api.deleteLink), Summary: "Remove a link"},
	}
	for i := range routes {
		if !api.Disaggregation {
			routes[i].Serve = func(http.ResponseWriter, *http.Request) error { return errLinksOff }
		}
	}
	return route.WithErrorWriter(writeError, append(routes,
		route.Route{Method: http.MethodGet, Path: "/v1/instance-links", Serve: route.JSON(api.listLinks), Summary: "List the instance links"}))
}

type linkRequest struct {
	Prefill []cluster.InstanceID `json:"prefill_instances"`
	Decode  []cluster.InstanceID `json:"decode_instances"`
}

func (api API) putLink(w http.ResponseWriter, r *http.Request) error {
	return serveJSONBody(func(ctx context.Context, body linkRequest) (any, error) {
		link := &cluster.InstanceLink{ID: cmp.Or(route.Param(r, "id"), uuid.NewString()), Prefill: body.Prefill, Decode: body.Decode}
		if !validID.MatchString(link.ID) {
			return nil, malformed("path", jsonio.Invalid("id", "must be up to 128 letters, digits, dots and dashes"))
		}
		if err := cmp.Or(checkSide("prefill_instances", link.Prefill), checkSide("decode_instances", link.Decode)); err != nil {
			return nil, malformed("body", err)
		}
		id, _, err := api.submit(ctx, cluster.Command{Link: link})
		return object{"message": "Instances linked.", "command_id": id, "link_id": link.ID}, err
	})(w, r)
}

func checkSide(field string, ids []cluster.InstanceID) error {
	if len(ids) == 0 || len(ids) > maxLinked {
		return jsonio.Invalid(field, "must have 1 to %d instance ids", maxLinked)
	}
	for _, id := range ids {
		if !validID.MatchString(string(id)) {
			return jsonio.Invalid(field, "%.40q is not an instance's id", id)
		}
	}
	return nil
}

func (api API) deleteLink(r *http.Request) (any, error) {
	id, _, err := api.submit(r.Context(), cluster.Command{Link: &cluster.InstanceLink{ID: route.Param(r, "id")}})
	return object{"message": "Link deleted.", "command_id": id}, err
}

func (api API) listLinks(*http.Request) (any, error) {
	links := []object{}
	for _, link := range api.Node.View().State.LiveLinks() {
		if api.Disaggregation {
			links = append(links, shownLink(link))
		}
	}
	return links, nil
}

func linksByID(state cluster.State) object {
	links := object{}
	for _, link := range state.LiveLinks() {
		links[link.ID] = shownLink(link)
	}
	return links
}

func shownLink(link cluster.InstanceLink) object {
	return object{"linkId": link.ID, "prefillInstances": link.Prefill, "decodeInstances": link.Decode}
}

// PreviewPair places a prefill instance and a decode instance of the queried model, on different nodes.
func (api API) PreviewPair(r *http.Request, view core.View) (card cluster.Card, prefill, decode cluster.Assignment, err error) {
	place, err := api.withCatalogFallback(view).lookUpQuery(r, placeRequest{})
	if err != nil {
		return card, prefill, decode, err
	}
	if err = place.Card.SharesCache(place.Card); err == nil {
		prefill, decode, err = view.PreviewPair(place.Card, place.Options)
	}
	if err != nil {
		return card, prefill, decode, jsonio.Invalid("", "%v", err)
	}
	prefill.Instance, decode.Instance = cluster.InstanceID(uuid.NewString()), cluster.InstanceID(uuid.NewString())
	return place.Card, prefill, decode, nil
}

func (api API) previewPair(r *http.Request) (any, error) {
	view := api.Node.View()
	card, prefill, decode, err := api.PreviewPair(r, view)
	side := func(a cluster.Assignment) object {
		return object{
			"instance": layout{Assignment: a, card: card}.tagged(api.cardEncoder(view.State)), "instance_id": a.Instance, "memory_delta_by_node": reservedMemory(a),
			"predicted_tokens_per_second": speed(a.TokenTime), "predicted_total_tokens_per_second": speed(a.BusyTokenTime),
		}
	}
	return object{"prefill": side(prefill), "decode": side(decode)}, err
}
