package http

import (
	"path/filepath"
	"testing"
	"time"

	"exo/core/cluster"
)

func TestEventsAreTheRetainedLogInSnakeCase(t *testing.T) {
	node := twoNodes()
	node.view.Log = cluster.Log{
		Snapshot: cluster.State{Index: 4, Members: []cluster.Member{{Node: "a"}}},
		Entries: []cluster.Entry{
			{Index: 5, Record: &cluster.Record{ID: "split", Spec: &cluster.InstanceSpec{Card: card, Runners: []string{"firstRunner"}}}},
			{Index: 6, Instance: &split},
			{Index: 7, Instance: &split},
			{Index: 8, Left: "b"},
			{Index: 9, Instance: &cluster.Instance{ID: "split", Message: "it fits nowhere"}},
			{Index: 10}, // From a later release.
			{Index: 11, Record: &cluster.Record{ID: "split"}},
		},
	}
	events := node.call(t, "GET", "/events", "", 200)
	shard := "2.InstanceCreated.instance.MlxRingInstance.shard_assignments.runner_to_shard.firstRunner.PipelineShardMetadata"
	wantJSON(t, events,
		"0.NodeJoined.node_id", `"a"`, "1.InstanceRequested.model_id", `"org/model"`,
		shard+".n_layers", "30", shard+".model_card.storage_size", `{"in_bytes": 3145728}`, shard+".model_card.sampling_defaults.top_p", "null",
		"3.NodeTimedOut.node_id", `"b"`, "4.InstanceWaiting.reason", `"it fits nowhere"`, "5.InstanceDeleted.index", "10")
	wantKeys(t, events, "5.InstanceDeleted", "event_id index instance_id")
	if again := node.call(t, "GET", "/events", "", 200); again != events {
		t.Error("the events' ids are not stable")
	}
}

func TestModelLists(t *testing.T) {
	node := twoNodes()
	inventory := &node.view.Nodes[0].Status.Inventory
	inventory.Models = []cluster.LocalModel{{Card: cluster.Card{Model: "org/embeds", Kind: cluster.EmbeddingModel}}, {Card: cluster.Card{Model: "org/muses", Thinks: true}}}
	node.view.State.Records = append(node.view.State.Records, cluster.Record{ID: "waiting", Spec: &cluster.InstanceSpec{Card: cluster.Card{Model: "org/wanted"}}})

	for path, last := range map[string]string{
		"/models": "org/wanted", "/models?status=downloaded": "org/muses", "/v1/models": "org/muses", "/ollama/v1/models": "org/muses",
	} {
		wantJSON(t, node.call(t, "GET", path, "", 200), "first_id", `"org/embeds"`, "last_id", `"`+last+`"`, "has_more", "false",
			"data.0.capabilities", `["embedding"]`, "data.0.tasks", `["TextEmbedding"]`,
			"data.1.capabilities", `["text"]`, "data.2.capabilities", `["text", "thinking"]`)
	}
}

func TestOneModel(t *testing.T) {
	node := twoNodes()
	for _, path := range []string{"/v1/models/org/model", "/v1/models/org%2Fmodel", "/ollama/v1/models/org/model:latest"} {
		model := node.call(t, "GET", path, "", 200)
		wantJSON(t, model, "id", `"org/model"`, "type", `"model"`, "display_name", `"model"`)
		if _, err := time.Parse(time.RFC3339, at(t, model, "created_at").(string)); err != nil {
			t.Error(err)
		}
	}
	wantJSON(t, node.call(t, "GET", "/v1/models/org/theirs", "", 404), "error.code", `"model_not_found"`, "error.type", `"invalid_request_error"`)
}

func TestProbesNeedNoKeyAndRevealNothing(t *testing.T) {
	node := twoNodes()
	node.config.Guard.ClusterKey = "secret"
	self := &node.view.Nodes[0]
	wantJSON(t, node.call(t, "GET", "/readyz", "", 200), "", `{"status": "ok"}`)
	self.Leaving = true
	node.call(t, "GET", "/readyz", "", 503)
	self.Leaving, self.Master = false, ""
	node.call(t, "GET", "/readyz", "", 503)
	wantJSON(t, node.call(t, "GET", "/healthz", "", 200), "", `{"status": "ok"}`)
	node.call(t, "GET", "/node_id", "", 401)
}

func TestOnboardingIsKeptOnDisk(t *testing.T) {
	first, second := twoNodes(), twoNodes()
	first.config.OnboardingFile = filepath.Join(t.TempDir(), "cache", "onboarding_complete")
	second.config = first.config
	wantJSON(t, first.call(t, "GET", "/onboarding", "", 200), "completed", "false")
	wantJSON(t, first.call(t, "POST", "/onboarding", "", 200), "completed", "true")
	wantJSON(t, second.call(t, "GET", "/onboarding", "", 200), "completed", "true")
}

func TestDisaggregationIsOff(t *testing.T) {
	node := twoNodes()
	wantJSON(t, node.call(t, "GET", "/v1/feature-flags", "", 200), "", `{"disaggregation": false, "tracing": false}`)
	wantJSON(t, node.call(t, "GET", "/v1/instance-links", "", 200), "", "[]")
	for method, path := range map[string]string{"POST": "", "PUT": "/link", "DELETE": "/link"} {
		wantJSON(t, node.call(t, method, "/v1/instance-links"+path, "{}", 404), "error.code", "404")
	}
}
