package manage

import (
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/google/uuid"

	"exo/core"
	"exo/core/cluster"
	"exo/http/internal/jsonio"
)

// preview asks the core where a model would go, and gives the result an id so that it can be posted back.
func preview(view core.View, place *cluster.Place, prefer core.Preference) (layout, error) {
	a, err := view.Preview(place, prefer)
	if err != nil {
		return layout{}, jsonio.Invalid("", "%v", err)
	}
	a.Instance = cluster.InstanceID(uuid.NewString())
	return layout{Assignment: a, card: place.Card}, nil
}

var (
	placementQuery = []string{"model_id", "sharding", "instance_meta", "min_nodes", "context_length", "kv_bits", "draft_model", "node_ids"}
	previewsQuery  = []string{"model_id", "node_ids", "context_length", "kv_bits"}
)

// choose returns the layout that placement would pick for a query.
func (api API) choose(r *http.Request, view core.View) (layout, error) {
	query := r.URL.Query()
	place, err := api.withCatalogFallback(view).lookUpQuery(r, placeRequest{Sharding: query.Get("sharding"), InstanceMeta: query.Get("instance_meta"), DraftModel: cluster.ModelID(query.Get("draft_model"))})
	if err != nil {
		return layout{}, err
	}
	return preview(view, place, core.Preference{Including: requiredNodes(r)})
}

func (api API) placement(r *http.Request) (any, error) {
	view := api.Node.View()
	l, err := api.choose(r, view)
	return l.tagged(api.cardEncoder(view.State)), err
}

func requiredNodes(r *http.Request) (ids []cluster.NodeID) {
	for _, id := range r.URL.Query()["node_ids"] {
		ids = append(ids, cluster.NodeID(id))
	}
	return ids
}

// A candidate is one way to place a model, or the reason why that way does not work.
type candidate struct {
	layout
	sharding, instanceMeta string
	err                    error
}

// previewAll answers a query for previews. For each sharding and transport, it returns a candidate for
// each node count that works, and one for the first that does not.
func (api API) previewAll(r *http.Request, view core.View) (card cluster.Card, all []candidate, err error) {
	place, err := api.withCatalogFallback(view).lookUpQuery(r, placeRequest{})
	if err != nil {
		return card, nil, err
	}
	prefer := core.Preference{Fewest: true, Including: requiredNodes(r)}
	nodes := len(workers(view))
	for _, sharding := range []string{pipeline, tensor} {
		for _, instanceMeta := range []string{ring, jaccl} {
			setSplit(&place.Options, sharding, instanceMeta)
			for place.MinNodes = 1; place.MinNodes <= nodes; {
				l, err := preview(view, place, prefer)
				if all = append(all, candidate{l, sharding, instanceMeta, err}); err != nil {
					break
				}
				place.MinNodes = len(l.Shards) + 1
			}
		}
	}
	return place.Card, all, nil
}

func (api API) previews(r *http.Request) (any, error) {
	view, entries := api.Node.View(), []object{}
	card, previews, err := api.previewAll(r, view)
	for _, p := range previews {
		entry := object{
			"model_id": card.Model, "sharding": p.sharding, "instance_meta": p.instanceMeta, "instance": nil, "memory_delta_by_node": nil, "error": nil,
			"predicted_tokens_per_second": speed(p.TokenTime), "predicted_total_tokens_per_second": speed(p.BusyTokenTime),
		}
		if p.err != nil {
			entry["error"] = p.err.Error()
		} else {
			entry["instance"], entry["memory_delta_by_node"] = p.tagged(api.cardEncoder(view.State)), reservedMemory(p.Assignment)
		}
		entries = append(entries, entry)
	}
	return object{"previews": entries}, err
}

// reservedMemory returns the memory that an assignment reserves on each node.
func reservedMemory(a cluster.Assignment) map[cluster.NodeID]int64 {
	bytes := map[cluster.NodeID]int64{}
	for _, shard := range a.Shards {
		bytes[shard.Node] = shard.Bytes
	}
	return bytes
}

// speed turns a predicted time into tokens a second, or null if no node has been measured.
func speed(tokenTime time.Duration) any {
	if tokenTime <= 0 {
		return nil
	}
	return math.Round(10/tokenTime.Seconds()) / 10
}

// lookUpQuery completes a request with the model and the numbers in a query.
func (api API) lookUpQuery(r *http.Request, request placeRequest) (*cluster.Place, error) {
	query := r.URL.Query()
	request.ModelID = cluster.ModelID(query.Get("model_id"))
	for name, field := range map[string]**int{"min_nodes": &request.MinNodes, "context_length": &request.ContextLength, "kv_bits": &request.KVBits} {
		if text := query.Get(name); text != "" {
			number, err := strconv.Atoi(text)
			if err != nil {
				return nil, malformed("query", jsonio.Invalid(name, "must be an integer, not %.40q", text))
			}
			*field = &number
		}
	}
	return api.lookUp(r.Context(), "query", request)
}
