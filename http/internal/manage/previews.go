package manage

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"

	"github.com/google/uuid"

	"exo/core"
	"exo/core/wire"
	"exo/http/internal/jsonio"
)

// preview asks the core where a model would go, and names the result so that it can be posted back.
func preview(view core.View, place *wire.Place, including []wire.NodeID) (layout, error) {
	a, err := view.Preview(place.Card, place.Options, place.MinNodes, including)
	if err != nil {
		return layout{}, jsonio.Invalid("", "%v", err)
	}
	a.Instance = wire.InstanceID(uuid.NewString())
	return layout{Assignment: a, card: place.Card}, nil
}

func (api API) placement(r *http.Request) (any, error) {
	query := r.URL.Query()
	minNodes, err := strconv.Atoi(cmp.Or(query.Get("min_nodes"), "1"))
	if err != nil {
		return nil, malformed("query", jsonio.Invalid("min_nodes", "must be an integer, not %.40q", query.Get("min_nodes")))
	}
	place, err := api.lookUp(r.Context(), "query", placeRequest{
		ModelID: wire.ModelID(query.Get("model_id")), Sharding: query.Get("sharding"), InstanceMeta: query.Get("instance_meta"), MinNodes: &minNodes,
	})
	if err != nil {
		return nil, err
	}
	l, err := preview(api.Node.View(), place, nil)
	return l.tagged(), err
}

// previews has, for each way to split and join, an entry for each number of nodes that works and
// one for the first that does not.
func (api API) previews(r *http.Request) (any, error) {
	query := r.URL.Query()
	place, err := api.lookUp(r.Context(), "query", placeRequest{ModelID: wire.ModelID(query.Get("model_id"))})
	if err != nil {
		return nil, err
	}
	var including []wire.NodeID
	for _, id := range query["node_ids"] {
		including = append(including, wire.NodeID(id))
	}

	view, previews := api.Node.View(), []object{}
	nodes := len(workers(view))
	for _, sharding := range shardings {
		for _, instanceMeta := range instanceMetas {
			place.Options = options(sharding, instanceMeta)
			for place.MinNodes = 1; place.MinNodes <= nodes; {
				entry := object{
					"model_id": place.Card.Model, "sharding": sharding, "instance_meta": instanceMeta,
					"instance": nil, "memory_delta_by_node": nil, "error": nil,
				}
				previews = append(previews, entry)
				l, err := preview(view, place, including)
				if err != nil {
					entry["error"] = err.Error()
					break
				}
				entry["instance"], entry["memory_delta_by_node"] = l.tagged(), evenShares(l)
				place.MinNodes = len(l.Shards) + 1
			}
		}
	}
	return object{"previews": previews}, nil
}

// evenShares divides the weights as Python exo's previews do, whatever the layers.
func evenShares(l layout) map[wire.NodeID]int64 {
	byID := slices.SortedFunc(slices.Values(l.Shards), func(a, b wire.Shard) int { return cmp.Compare(a.Node, b.Node) })
	shares, count := map[wire.NodeID]int64{}, int64(len(byID))
	for i, shard := range byID {
		shares[shard.Node] = (l.card.Bytes + count - 1 - int64(i)) / count
	}
	return shares
}
