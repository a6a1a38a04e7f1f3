// Package manage serves the routes that show and change the cluster, in the JSON shapes that
// programs written for Python exo read.
package manage

import (
	"cmp"
	"context"
	"net/http"

	"github.com/google/uuid"
	"github.com/julienschmidt/httprouter"

	"exo/core"
	"exo/core/wire"
	"exo/http/internal/jsonio"
)

type object = jsonio.Object

// A Cluster can be looked at and told what to do.
type Cluster interface {
	Submit(context.Context, wire.Command) (wire.Answer, error)
	View() core.View
}

// API serves the routes.
type API struct {
	Node         Cluster
	Card         func(context.Context, wire.ModelID) (wire.Card, error)
	PeerProblems func() []PeerProblem
}

// NodeID serves GET /node_id.
func (api API) NodeID(w http.ResponseWriter, _ *http.Request, _ httprouter.Params) {
	jsonio.Write(w, http.StatusOK, api.Node.View().Self)
}

type placeRequest struct {
	ModelID      wire.ModelID `json:"model_id"`
	Sharding     string       `json:"sharding"`
	InstanceMeta string       `json:"instance_meta"`
	MinNodes     *int         `json:"min_nodes"`
	DraftModel   wire.ModelID `json:"draft_model"`
}

func (p *placeRequest) check() error {
	switch {
	case p.ModelID == "":
		return jsonio.Invalid("model_id", "is required")
	case p.Sharding != "" && p.Sharding != "Pipeline" && p.Sharding != "Tensor":
		return jsonio.Invalid("sharding", `must be "Pipeline" or "Tensor", not %.40q`, p.Sharding)
	case p.InstanceMeta != "" && p.InstanceMeta != "MlxRing" && p.InstanceMeta != "MlxJaccl":
		return jsonio.Invalid("instance_meta", `must be "MlxRing" or "MlxJaccl", not %.40q`, p.InstanceMeta)
	case p.MinNodes != nil && *p.MinNodes < 1:
		return jsonio.Invalid("min_nodes", "must be at least 1, not %d", *p.MinNodes)
	}
	return nil
}

// PlaceInstance serves POST /place_instance.
func (api API) PlaceInstance(w http.ResponseWriter, r *http.Request, _ httprouter.Params) {
	var request placeRequest
	err := jsonio.Read(w, r, &request)
	if err == nil {
		err = request.check()
	}
	if err != nil {
		writeInvalidBody(w, jsonio.AsProblem(err))
		return
	}
	place, err := api.place(r.Context(), request)
	if err != nil {
		jsonio.WriteError(w, err)
		return
	}
	api.submit(w, r, wire.Command{Place: place}, func(id wire.CommandID, answer wire.Answer) any {
		return object{"message": "Instance placed.", "command_id": id, "instance_id": answer.Instance.ID, "model_card": modelCard(place.Card)}
	})
}

// place looks up the models that a request names.
func (api API) place(ctx context.Context, request placeRequest) (*wire.Place, error) {
	card, err := api.cardNamedBy(ctx, "model_id", request.ModelID)
	if err != nil {
		return nil, err
	}
	options := wire.Options{Tensor: request.Sharding == "Tensor", RDMA: request.InstanceMeta == "MlxJaccl"}
	if request.DraftModel != "" {
		draft, err := api.cardNamedBy(ctx, "draft_model", request.DraftModel)
		if err != nil {
			return nil, err
		}
		options.Draft = &draft
	}
	return &wire.Place{Card: card, MinNodes: *cmp.Or(request.MinNodes, new(1)), Options: options}, nil
}

func (api API) cardNamedBy(ctx context.Context, field string, model wire.ModelID) (wire.Card, error) {
	card, err := api.Card(ctx, model)
	if err != nil && jsonio.AsProblem(err).Status == http.StatusBadRequest {
		return card, jsonio.Invalid(field, "%v", err)
	}
	return card, err
}

// GetInstance serves GET /instance/{id}.
func (api API) GetInstance(w http.ResponseWriter, r *http.Request, params httprouter.Params) {
	api.submit(w, r, wire.Command{Get: wire.InstanceID(params.ByName("id"))}, func(_ wire.CommandID, answer wire.Answer) any {
		return taggedInstance(answer.Instance, answer.Card)
	})
}

// DeleteInstance serves DELETE /instance/{id}.
func (api API) DeleteInstance(w http.ResponseWriter, r *http.Request, params httprouter.Params) {
	api.submit(w, r, wire.Command{Delete: wire.InstanceID(params.ByName("id"))}, func(id wire.CommandID, answer wire.Answer) any {
		return object{"message": "Instance deleted.", "command_id": id, "instance_id": answer.Instance.ID}
	})
}

func (api API) submit(w http.ResponseWriter, r *http.Request, command wire.Command, reply func(wire.CommandID, wire.Answer) any) {
	command.ID = wire.CommandID(uuid.NewString())
	answer, err := api.Node.Submit(r.Context(), command)
	if err != nil {
		jsonio.WriteError(w, err)
		return
	}
	jsonio.Write(w, http.StatusOK, reply(command.ID, answer))
}

func writeInvalidBody(w http.ResponseWriter, p *jsonio.Problem) {
	if p.Status != http.StatusBadRequest {
		jsonio.WriteError(w, p)
		return
	}
	location := []string{"body"}
	if p.Field != "" {
		location = append(location, p.Field)
	}
	jsonio.Write(w, http.StatusUnprocessableEntity, object{
		"detail": []object{{"type": "value_error", "loc": location, "msg": p.Message, "input": nil}},
	})
}
