package manage

import (
	"cmp"
	"context"
	"net/http"

	"exo/core/cluster"
	"exo/http/internal/jsonio"
	"exo/http/internal/route"
)

// The values of sharding and instance_meta.
const (
	pipeline, tensor = "Pipeline", "Tensor"
	ring, jaccl      = "MlxRing", "MlxJaccl"
)

func options(sharding, instanceMeta string, context int) cluster.Options {
	return cluster.Options{Either: sharding == "", Tensor: sharding == tensor, RDMA: instanceMeta == jaccl, Context: context, Limited: context > 0}
}

type placeRequest struct {
	ModelID       cluster.ModelID `json:"model_id"`
	Sharding      string          `json:"sharding"`
	InstanceMeta  string          `json:"instance_meta"`
	MinNodes      *int            `json:"min_nodes"`
	ContextLength *int            `json:"context_length"`
	DraftModel    cluster.ModelID `json:"draft_model"`
	Reuse         bool            `json:"reuse"`
}

func (p placeRequest) check() error {
	switch {
	case p.ModelID == "":
		return jsonio.Invalid("model_id", "is required")
	case p.MinNodes != nil && *p.MinNodes < 1:
		return jsonio.Invalid("min_nodes", "must be at least 1, not %d", *p.MinNodes)
	}
	return cmp.Or(
		jsonio.Within("context_length", p.ContextLength, 1, cluster.MaxContext),
		jsonio.OneOf("sharding", cmp.Or(p.Sharding, pipeline), pipeline, tensor),
		jsonio.OneOf("instance_meta", cmp.Or(p.InstanceMeta, ring), ring, jaccl))
}

// lookUp checks a request, which came in a body or a query, and finds the models that it names.
func (api API) lookUp(ctx context.Context, part string, request placeRequest) (*cluster.Place, error) {
	if err := request.check(); err != nil {
		return nil, malformed(part, err)
	}
	card, err := api.cardNamedBy(ctx, "model_id", request.ModelID)
	if err != nil {
		return nil, err
	}
	place := &cluster.Place{Card: card, MinNodes: *cmp.Or(request.MinNodes, new(1)), Reuse: request.Reuse}
	place.Options = options(request.Sharding, request.InstanceMeta, *cmp.Or(request.ContextLength, new(0)))
	if err := checkContext(place); err != nil {
		return nil, malformed(part, err)
	}
	place.Draft, err = api.draft(ctx, request.DraftModel)
	return place, err
}

// checkContext rejects a context longer than the model's as an invalid field. The master would report it as
// not fitting.
func checkContext(place *cluster.Place) error {
	if own := place.Card.ContextLength; own > 0 && place.Context > own {
		return jsonio.Invalid("context_length", "must be at most %d, the context of %s, not %d", own, place.Card.Model, place.Context)
	}
	return nil
}

func (api API) draft(ctx context.Context, model cluster.ModelID) (*cluster.Card, error) {
	if model == "" {
		return nil, nil
	}
	card, err := api.cardNamedBy(ctx, "draft_model", model)
	return &card, err
}

func (api API) placeInstance(ctx context.Context, request placeRequest) (any, error) {
	place, err := api.lookUp(ctx, "body", request)
	if err != nil {
		return nil, err
	}
	return api.place(ctx, place)
}

func (api API) place(ctx context.Context, place *cluster.Place) (any, error) {
	id, answer, err := api.submit(ctx, cluster.Command{Place: place})
	return object{"message": "Instance placed.", "command_id": id, "instance_id": answer.Instance.ID, "model_card": api.Model(api.Node.View().State, answer.Card).modelCard()}, err
}

func (api API) getInstance(r *http.Request) (any, error) {
	_, answer, err := api.submit(r.Context(), cluster.Command{Get: cluster.InstanceID(route.Param(r, "id"))})
	return layoutOf(answer.Instance, answer.Card, answer.Runners).tagged(api.cardEncoder(api.Node.View().State)), err
}

func (api API) deleteInstance(r *http.Request) (any, error) {
	id, answer, err := api.submit(r.Context(), cluster.Command{Delete: cluster.InstanceID(route.Param(r, "id"))})
	return object{"message": "Instance deleted.", "command_id": id, "instance_id": answer.Instance.ID}, err
}
