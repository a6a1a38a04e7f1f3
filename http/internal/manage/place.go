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

func setSplit(options *cluster.Options, sharding, instanceMeta string) {
	options.Either, options.Tensor, options.RDMA = sharding == "", sharding == tensor, instanceMeta == jaccl
}

// setCache applies a request's context_length and kv_bits, which [checkCache] has passed.
func setCache(options *cluster.Options, context, kvBits *int) {
	options.Context, options.Limited, options.KVBits = *cmp.Or(context, new(0)), context != nil, *cmp.Or(kvBits, new(0))
}

func checkCache(context, kvBits *int) error {
	if err := cluster.CheckKVBits(*cmp.Or(kvBits, new(cluster.PlainKVBits))); err != nil {
		return jsonio.Invalid("kv_bits", "%v", err)
	}
	return jsonio.Within("context_length", context, 1, cluster.MaxContext)
}

type placeRequest struct {
	ModelID       cluster.ModelID `json:"model_id"`
	Sharding      string          `json:"sharding"`
	InstanceMeta  string          `json:"instance_meta"`
	MinNodes      *int            `json:"min_nodes"`
	ContextLength *int            `json:"context_length"`
	KVBits        *int            `json:"kv_bits"`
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
		checkCache(p.ContextLength, p.KVBits),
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
	setSplit(&place.Options, request.Sharding, request.InstanceMeta)
	setCache(&place.Options, request.ContextLength, request.KVBits)
	if err := checkAgainstCard(place); err != nil {
		return nil, malformed(part, err)
	}
	place.Draft, err = api.draft(ctx, request.DraftModel)
	return place, err
}

// checkAgainstCard rejects a cache that the model cannot have as an invalid field. The master would report it
// as not fitting.
func checkAgainstCard(place *cluster.Place) error {
	if err := place.CheckCache(place.Card); err != nil {
		return jsonio.Invalid("kv_bits", "%v", err)
	}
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
