package http

import (
	"encoding/json"
	"slices"
	"testing"

	"exo/core/cluster"
	"exo/http/overview"
)

func TestLayoutsListEachSplitOnceAndMentionRDMAOnlyToMacs(t *testing.T) {
	node := withCapacity()
	layouts := func(backend cluster.Backend) (all overview.Layouts) {
		node.view.Nodes[0].Status.Profile.Backend, node.view.Nodes[1].Status.Profile.Backend = backend, backend
		if err := json.Unmarshal([]byte(node.call(t, "GET", "/v1/layouts?model_id=org/model", "", 200)), &all); err != nil {
			t.Fatal(err)
		}
		return all
	}
	rdma := func(o overview.Obstacle) bool { return o.RDMA }
	all := layouts(cluster.CPU)
	if len(all.Feasible) != 2 || all.Feasible[0].Split() != "one node" || all.Feasible[1].Shards[1].Bytes == 0 {
		t.Errorf("got the layouts %+v", all.Feasible)
	}
	if len(all.Obstacles) != 1 || all.Obstacles[0].Way != "Tensor" || rdma(all.Obstacles[0]) {
		t.Errorf("CPUs got the obstacles %+v", all.Obstacles)
	}
	if all = layouts(cluster.Metal); !slices.ContainsFunc(all.Obstacles, rdma) {
		t.Errorf("Macs got the obstacles %+v", all.Obstacles)
	}
	node.call(t, "GET", "/v1/layouts", "", 422)
	node.call(t, "GET", "/v1/placement?model_id=org/model&min_nodes=3", "", 400)
}

func TestAPostedLayoutPinsItsShards(t *testing.T) {
	node := withCapacity()
	layout := node.call(t, "GET", "/v1/placement?model_id=org/model&min_nodes=2", "", 200)
	node.call(t, "POST", "/v1/instances", `{"context_length": 512, "draft_model": "org/model", "layout": `+layout+`}`, 200)
	p := node.commands[0].Place
	if string(p.Instance) != at(t, layout, "id") || p.Context != 512 || !p.Limited || p.Draft == nil || p.MinNodes != 2 || p.Tensor || p.RDMA {
		t.Errorf("the node got %+v", p)
	}
	if len(p.Layout) != 2 || p.Layout[1].Node != "b" || p.Layout[1].StartLayer != 20 || p.Layout[1].EndLayer != 30 || p.Layout[0].Runner == p.Layout[1].Runner {
		t.Errorf("the node got the shards %+v", p.Layout)
	}
	node.call(t, "POST", "/v1/instances", `{"layout": {"id": "x", "model": "org/model", "tensor": true, "rdma": true, "shards": [{"node": "a"}, {"node": "b"}]}}`, 200)
	if p = node.commands[1].Place; !p.Tensor || !p.RDMA || p.Limited {
		t.Errorf("the node got %+v", p)
	}
}

func TestAMalformedLayoutIsRefusedByField(t *testing.T) {
	node := withCapacity()
	for body, field := range map[string]string{
		`{}`:                      "layout.id",
		`{"layout": {"id": "x"}}`: "layout.model",
		`{"layout": {"id": "x", "model": "org/model"}}`:                                                 "layout.shards",
		`{"layout": {"id": "x", "model": "org/model", "shards": [{"node": "a"}, {"node": "a"}]}}`:       "layout.shards",
		`{"layout": {"id": "x", "model": "org/model", "shards": [{"node": "a"}]}, "context_length": 0}`: "context_length",
	} {
		wantJSON(t, node.call(t, "POST", "/v1/instances", body, 422), "detail.0.loc", `["body", "`+field+`"]`)
	}
	if len(node.commands) > 0 {
		t.Errorf("the node got %+v", node.commands)
	}
}

func TestKVBitsReachEveryWayOfPlacing(t *testing.T) {
	node := withCapacity()
	layout := node.call(t, "GET", "/v1/placement?model_id=org/model&kv_bits=4", "", 200)
	for route, rest := range map[string]string{
		"/v1/instances": `"layout": ` + layout + `}`, "/place_instance": `"model_id": "org/model"}`, "/instance": untaggedTensorSplit[1:],
	} {
		wantJSON(t, node.call(t, "POST", route, `{"kv_bits": 0, `+rest, 422), "detail.0.loc", `["body", "kv_bits"]`)
		node.call(t, "POST", route, `{"kv_bits": 4, `+rest, 200)
		if place := node.commands[len(node.commands)-1].Place; place.KVBits != 4 {
			t.Errorf("%s gave the node %+v", route, place)
		}
	}
	for _, route := range []string{"/v1/placement", "/v1/layouts", "/instance/previews"} {
		wantJSON(t, node.call(t, "GET", route+"?model_id=org/model&kv_bits=6", "", 422), "detail.0.loc", `["query", "kv_bits"]`)
	}
}
