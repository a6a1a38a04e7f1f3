package manage

import (
	"context"
	"net/http"
	"slices"

	"github.com/google/uuid"

	"exo/core"
	"exo/core/cluster"
	"exo/http/internal/jsonio"
	"exo/http/overview"
)

func (api API) chosenLayout(r *http.Request) (any, error) {
	l, err := api.choose(r, api.Node.View())
	return overview.Layout(l.card, l.Assignment), err
}

func (api API) listLayouts(r *http.Request) (any, error) {
	_, layouts, err := api.Layouts(r, api.Node.View())
	return layouts, err
}

// Layouts answers a query for previews, without duplicates: on one node, every kind of split is the same.
func (api API) Layouts(r *http.Request, view core.View) (cluster.Card, overview.Layouts, error) {
	card, previews, err := api.previewAll(r, view)
	all := overview.Layouts{Feasible: []overview.Instance{}, Obstacles: []overview.Obstacle{}}
	hasMacs := slices.ContainsFunc(view.Members(), func(n core.NodeView) bool { return n.Status.Profile.Backend == cluster.Metal })
	for _, p := range previews {
		next, rdma := overview.Layout(card, p.Assignment), p.instanceMeta == jaccl
		switch {
		case p.err == nil:
			if !slices.ContainsFunc(all.Feasible, func(i overview.Instance) bool { return i.Split() == next.Split() }) {
				all.Feasible = append(all.Feasible, next)
			}
		case rdma && !hasMacs: // Only Macs have RDMA.
		case !slices.ContainsFunc(all.Obstacles, func(o overview.Obstacle) bool { return o.Reason == p.err.Error() }):
			all.Obstacles = append(all.Obstacles, overview.Obstacle{Way: p.sharding, RDMA: rdma, Reason: p.err.Error()})
		}
	}
	slices.SortStableFunc(all.Feasible, overview.FastestFirst)
	return card, all, err
}

type layoutRequest struct {
	Layout        overview.Instance `json:"layout"`
	ContextLength *int              `json:"context_length"`
	KVBits        *int              `json:"kv_bits"`
	DraftModel    cluster.ModelID   `json:"draft_model"`
}

func (api API) createFromLayout(ctx context.Context, request layoutRequest) (any, error) {
	l := request.Layout
	if err := request.check(); err != nil {
		return nil, malformed("body", err)
	}
	place := &cluster.Place{Instance: l.ID, MinNodes: len(l.Shards)}
	place.Tensor, place.RDMA = l.Tensor, l.RDMA
	setCache(&place.Options, request.ContextLength, request.KVBits)
	for _, shard := range l.Shards {
		place.Layout = append(place.Layout, cluster.Pin{Node: shard.Node, StartLayer: shard.StartLayer, EndLayer: shard.EndLayer, Runner: uuid.NewString()})
	}
	return api.placePinned(ctx, place, "layout.model", l.Model, request.DraftModel)
}

func (r layoutRequest) check() error {
	nodes := map[cluster.NodeID]bool{}
	for _, shard := range r.Layout.Shards {
		nodes[shard.Node] = true
	}
	switch {
	case !validID.MatchString(string(r.Layout.ID)):
		return jsonio.Invalid("layout.id", "must be a UUID, or up to 128 letters, digits, dots and dashes")
	case r.Layout.Model == "":
		return jsonio.Invalid("layout.model", "is required")
	case len(nodes) == 0 || len(nodes) != len(r.Layout.Shards):
		return jsonio.Invalid("layout.shards", "must have at least one shard, each on a node of its own")
	}
	return checkCache(r.ContextLength, r.KVBits)
}

// CheckFit says whether a model could be placed. It does not contact the hub.
func CheckFit(view core.View, model Model) overview.Fit {
	if model.LoadError != "" {
		return overview.Fit{Verdict: overview.DoesNotFit, Reason: model.LoadError}
	}
	place, fewest := &cluster.Place{Card: model.Card, MinNodes: 1, Options: cluster.Options{Either: true}}, core.Preference{Fewest: true}
	a, unfit := view.Preview(place, fewest)
	if unfit == nil {
		layout := overview.Layout(model.Card, a)
		return overview.Fit{Verdict: overview.Fits, Reason: "Fits now: " + layout.Split(), Speed: layout.PredictedTokensPerSecond}
	}
	for instance, spec := range view.State.Specs() {
		if spec.Card.Model == model.Card.Model && instance.Assignment != nil {
			return overview.Fit{Verdict: overview.Fits, Reason: "Loaded"}
		}
	}
	// The reason is that of the cluster as it is. The emptied one's would call all memory free.
	if _, err := view.Emptied().Preview(place, fewest); err != nil {
		return overview.Fit{Verdict: overview.DoesNotFit, Reason: "Does not fit: " + unfit.Error()}
	}
	return overview.Fit{Verdict: overview.FitsIfFreed, Reason: "Fits if memory is freed: " + unfit.Error()}
}
