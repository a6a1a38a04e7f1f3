package http

import (
	"testing"

	"exo/core/cluster"
)

func TestInstanceLinks(t *testing.T) {
	node := twoNodes()
	node.config.Disaggregation = true
	node.view.State.InstanceLinks = []cluster.InstanceLink{
		{ID: "gone", Prefill: []cluster.InstanceID{"deleted"}, Decode: []cluster.InstanceID{"split"}},
		{ID: "link", Prefill: []cluster.InstanceID{"deleted", "parked"}, Decode: []cluster.InstanceID{"split"}},
	}
	const shown = `{"linkId": "link", "prefillInstances": ["parked"], "decodeInstances": ["split"]}`
	wantJSON(t, node.call(t, "GET", "/v1/instance-links", "", 200), "", "["+shown+"]")
	wantJSON(t, node.call(t, "GET", "/state/instanceLinks", "", 200), "", `{"link": `+shown+"}")
	wantJSON(t, node.call(t, "GET", "/v1/cluster", "", 200), "instances.0.role", `"prefill"`, "instances.1.role", `"decode"`)
	wantJSON(t, node.call(t, "GET", "/v1/feature-flags", "", 200), "disaggregation", "true")

	const body = `{"prefill_instances": ["parked"], "decode_instances": ["split"]}`
	made := at(t, node.call(t, "POST", "/v1/instance-links", body, 200), "link_id")
	node.call(t, "PUT", "/v1/instance-links/mine", body, 200)
	node.call(t, "DELETE", "/v1/instance-links/mine", "", 200)
	if c := node.commands; len(c) != 3 || c[0].Link.ID != made || c[1].Link.ID != "mine" || c[1].Link.Decode[0] != "split" || len(c[2].Link.Prefill) > 0 {
		t.Errorf("the node got %+v", c)
	}

	wantJSON(t, node.call(t, "POST", "/v1/instance-links", `{"prefill_instances": ["parked"]}`, 422), "detail.0.loc.1", `"decode_instances"`)
	node.call(t, "PUT", "/v1/instance-links/a%20b", body, 422)
	node.call(t, "GET", "/v1/instance-links/preview", "", 422)
	node.call(t, "GET", "/v1/instance-links/preview?model_id=org/model", "", 400)
}
