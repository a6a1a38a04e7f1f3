package http

import (
	"slices"
	"strings"
	"testing"

	"exo/core"
	"exo/core/cluster"
	"exo/core/inference"
)

var (
	card  = cluster.Card{Model: "org/model", Family: "llama", Bytes: 3 << 20, Layers: 30, HiddenSize: 576, ContextLength: 8192, Cuts: []int{20}}
	split = cluster.Instance{ID: "split", Assignment: &cluster.Assignment{Instance: "split", Shards: []cluster.Shard{
		{Member: cluster.Member{Node: "a", Boot: 1}, EndLayer: 20, IP: "10.0.0.1", RingPort: 52416},
		{Member: cluster.Member{Node: "b", Boot: 1}, StartLayer: 20, EndLayer: 30, IP: "10.0.0.2", RingPort: 52418},
	}}}
	parked = cluster.Instance{ID: "parked", Parked: true, Message: "it failed", LastFailure: &cluster.Failure{
		Cause: cluster.CauseRingAbort, Node: "b", Detail: "it broke", Evidence: []string{"1", "2", "3", "4", "5"},
		Diagnostics: []cluster.Diagnostic{{Kind: cluster.RingSocketError, Line: "recv", Errno: 14}, {Kind: cluster.RingAborted, Line: "abort"}},
	}}
)

// twoNodes has a model split over a and b, a member that is not a worker, and a node of another session.
func twoNodes() *fakeNode {
	node := func(id, master cluster.NodeID, status cluster.NodeStatus) core.NodeView {
		return core.NodeView{Member: cluster.Member{Node: id, Boot: 1}, Master: master, Memory: cluster.Memory{Total: 9, Available: 4}, Status: status}
	}
	cpu := cluster.Profile{Backend: cluster.CPU}
	return &fakeNode{view: core.View{
		Self: "a",
		State: cluster.State{
			Index:     8,
			Records:   []cluster.Record{{ID: "deleted"}, {ID: "parked", Spec: &cluster.InstanceSpec{Card: card}}, {ID: "split", Spec: &cluster.InstanceSpec{Card: card}}},
			Members:   []cluster.Member{{Node: "a", Boot: 1}, {Node: "b", Boot: 1}, {Node: "c", Boot: 1}},
			Instances: []cluster.Instance{parked, split},
		},
		Nodes: []core.NodeView{
			node("a", "a", cluster.NodeStatus{
				Profile: cpu, Links: []cluster.Link{{Peer: "b", Addr: "10.0.0.2:52414"}, {Peer: "c", Addr: "10.0.0.3:52414"}},
				Downloads: []cluster.Download{{Model: card.Model, Done: 10, Total: 50, BytesPerSecond: 20}},
				Runners:   []cluster.RunnerReport{{Assignment: *split.Assignment, Phase: cluster.Decoding, Progress: 7, Requests: []inference.RequestID{"request"}}},
			}),
			node("b", "a", cluster.NodeStatus{
				Profile: cluster.Profile{Backend: cluster.Metal}, Inventory: cluster.Inventory{Models: []cluster.LocalModel{{Card: card, ReadOnly: true}}},
				Runners: []cluster.RunnerReport{{Assignment: *split.Assignment, Phase: cluster.Loading, LayersLoaded: 3}},
			}),
			node("c", "a", cluster.NodeStatus{}),
			node("stranger", "elsewhere", cluster.NodeStatus{Profile: cpu, Inventory: cluster.Inventory{Models: []cluster.LocalModel{{Card: cluster.Card{Model: "org/theirs"}}}}}),
		},
	}}
}

func TestStateHasEveryKeyThatClientsRead(t *testing.T) {
	state := twoNodes().call(t, "GET", "/state", "", 200)
	for key := range strings.FieldsSeq(`instances runners downloads tasks lastSeen topology lastEventAppliedIdx nodeIdentities nodeMemory
		nodeDisk nodeSystem nodeNetwork nodeThunderbolt nodeThunderboltBridge nodeRdmaCtl nodeBackends thunderboltBridgeCycles
		instanceLinks prefillServerPorts customModelCards`) {
		if at(t, state, key) == nil {
			t.Errorf("%s is null", key)
		}
	}
	wantJSON(t, state,
		"master", `"a"`, "lastEventAppliedIdx", "7", "topology.nodes", `["a", "b"]`,
		"topology.connections.a.b.0.sinkMultiaddr.ip_address", `"10.0.0.2"`,
		"nodeBackends", `{"a": ["MlxCpu"], "b": ["MlxCpu", "MlxMetal"]}`, "nodeMemory.b.ramAvailable", `{"inBytes": 4}`,
		"downloads.a.0.DownloadOngoing.downloadProgress.etaMs", "2000", "downloads.b.0.DownloadCompleted.readOnly", "true",
		"downloads.a.0.DownloadOngoing.shardMetadata.PipelineShardMetadata.modelCard.nLayers", "30",
		"tasks.request.TextGeneration.taskParams.model", `"org/model"`,
		"instanceStatus.split.state", `"starting"`, "instanceStatus.split.ranks.0.progress", "7",
		"peerProblems.0.nodeId", `"stranger"`, "peerProblems.1.reason", `"protocol 0"`)
}

func TestRunnersAreFoundThroughTheirInstance(t *testing.T) {
	state := twoNodes().call(t, "GET", "/state", "", 200)
	runner := func(instance, node string) string {
		return at(t, state, "instances."+instance+".MlxRingInstance.shardAssignments.nodeToRunner."+node).(string)
	}
	shard := "instances.split.MlxRingInstance.shardAssignments.runnerToShard." + runner("split", "b") + ".PipelineShardMetadata"
	failed := "runners." + runner("parked", "b") + ".RunnerFailed"
	wantJSON(t, state,
		"runners."+runner("split", "a"), `{"RunnerRunning": {}}`,
		"runners."+runner("split", "b"), `{"RunnerLoading": {"layersLoaded": 3, "totalLayers": 10}}`,
		shard+".deviceRank", "1", shard+".startLayer", "20", shard+".worldSize", "2",
		failed+".errorMessage", `"on node b, it broke"`,
		failed+".diagnostics.0.RunnerRingSocketReceivingError.errorName", `"EFAULT"`,
		failed+".diagnostics.1", `{"RunnerRingTransportError": {"message": "abort", "evidence": ["2", "3", "4", "5"]}}`,
		"instanceStatus.parked.lastFailure.cause", `"ring_abort"`)
}

func TestStatePaths(t *testing.T) {
	node := twoNodes()
	wantJSON(t, node.call(t, "GET", "/state/topology//nodes/1/past/a/scalar", "", 200), "", `"b"`)
	wantJSON(t, node.call(t, "GET", "/state/instances/deleted", "", 404), "error.type", `"Not Found"`, "error.code", "404")
	node.call(t, "GET", "/state/topology/nodes/2", "", 404)
}

func TestModelsAreThoseOnMembersDisks(t *testing.T) {
	models := twoNodes().call(t, "GET", "/v1/models", "", 200)
	if n := len(at(t, models, "data").([]any)); n != 1 {
		t.Fatalf("%d models in %s", n, models)
	}
	wantJSON(t, models, "object", `"list"`, "data.0.id", `"org/model"`, "data.0.name", `"model"`, "data.0.storage_size_megabytes", "3")
}

func TestInstanceLifecycle(t *testing.T) {
	node := twoNodes()
	node.answer = cluster.Answer{Instance: split, Card: card}
	wantJSON(t, node.call(t, "POST", "/place_instance", `{"model_id": "org/model", "min_nodes": 2, "sharding": "Pipeline"}`, 200),
		"instance_id", `"split"`, "model_card.storageSize.inBytes", "3145728")
	wantJSON(t, node.call(t, "GET", "/instance/split", "", 200), "MlxRingInstance.hostsByNode.a.1", `{"ip": "10.0.0.2", "port": 52418}`)
	wantJSON(t, node.call(t, "DELETE", "/instance/split", "", 200), "instance_id", `"split"`)

	if c := node.commands; c[0].Place.MinNodes != 2 || c[0].Place.Reuse || c[1].Get != "split" || c[2].Delete != "split" || c[0].ID == c[2].ID {
		t.Fatalf("the node got %+v", c)
	}
}

func TestATensorSplitOverJACCL(t *testing.T) {
	node := twoNodes()
	node.answer = cluster.Answer{Card: card, Instance: cluster.Instance{ID: "split", Assignment: &cluster.Assignment{Tensor: true, Shards: []cluster.Shard{
		{Member: cluster.Member{Node: "a"}, EndLayer: 30, RingPort: 52416, Devices: []string{"", "rdma_en3"}, Coordinator: "0.0.0.0"},
		{Member: cluster.Member{Node: "b"}, EndLayer: 30, RingPort: 52418, Devices: []string{"rdma_en4", ""}, Coordinator: "10.0.0.1"},
	}}}}
	node.call(t, "POST", "/place_instance", `{"model_id": "org/model", "sharding": "Tensor", "instance_meta": "MlxJaccl", "draft_model": "org/model"}`, 200)
	if place := node.commands[0].Place; !place.Tensor || !place.RDMA || place.Draft.Model != card.Model {
		t.Errorf("the node got %+v", place)
	}

	instance := node.call(t, "GET", "/instance/split", "", 200)
	shard := "MlxJacclInstance.shardAssignments.runnerToShard." + at(t, instance, "MlxJacclInstance.shardAssignments.nodeToRunner.b").(string)
	wantJSON(t, instance,
		"MlxJacclInstance.jacclDevices", `[[null, "rdma_en3"], ["rdma_en4", null]]`,
		"MlxJacclInstance.jacclCoordinators", `{"a": "0.0.0.0:52416", "b": "10.0.0.1:52416"}`,
		shard+".TensorShardMetadata.startLayer", "0", shard+".TensorShardMetadata.endLayer", "30", shard+".TensorShardMetadata.deviceRank", "1")
}

func TestStateShowsRDMA(t *testing.T) {
	node := twoNodes()
	wantJSON(t, node.call(t, "GET", "/state", "", 200), "nodeRdmaCtl", `{"b": {"enabled": false}}`, "nodeThunderbolt", `{}`)
	node.view.Nodes[0].Status.Profile.RDMA = []cluster.RDMAPort{{Device: "rdma_en3", Domain: "x", Peer: "y"}}
	node.view.Nodes[1].Status.Profile.RDMA = []cluster.RDMAPort{{Device: "rdma_en4", Domain: "y", Peer: "x", Speed: "80 Gb/s"}}
	b := &node.view.Nodes[1].Status.Profile
	b.Thunderbolt, b.RDMAEnabled = b.RDMA, true
	wantJSON(t, node.call(t, "GET", "/state", "", 200), "nodeRdmaCtl.b.enabled", "true",
		"nodeThunderbolt.b.interfaces", `[{"rdmaInterface": "rdma_en4", "domainUuid": "y", "linkSpeed": "80 Gb/s"}]`,
		"topology.connections.a.b.1", `{"sourceRdmaIface": "rdma_en3", "sinkRdmaIface": "rdma_en4"}`)
}

func TestErrorsKeepTheirReason(t *testing.T) {
	for code, status := range map[cluster.ErrorCode]int{cluster.NoFit: 400, cluster.NotFound: 404, cluster.TimedOut: 504, cluster.NotStored: 507, "later": 500} {
		node := &fakeNode{err: &cluster.StatusError{Code: code, Reason: "why"}}
		wantJSON(t, node.call(t, "POST", "/place_instance", `{"model_id": "org/model"}`, status), "error.message", `"why"`)
	}
}

func TestInvalidPlacementNamesTheField(t *testing.T) {
	node := twoNodes()
	for body, field := range map[string]string{
		`{}`: "model_id", `{"model_id": "org/model", "min_nodes": 0}`: "min_nodes", `{"model_id": "org/model", "min_nodes": "2"}`: "min_nodes",
		`{"model_id": "org/model", "sharding": "tensor"}`: "sharding", `{"model_id": "org/model", "instance_meta": "x"}`: "instance_meta",
	} {
		wantJSON(t, node.call(t, "POST", "/place_instance", body, 422), "detail.0.loc", `["body", "`+field+`"]`)
	}
	wantJSON(t, node.call(t, "POST", "/place_instance", `{"model_id": "org/other"}`, 400), "error.param", `"model_id"`)
	wantJSON(t, node.call(t, "POST", "/place_instance", `{"model_id": "org/model", "draft_model": "org/other"}`, 400), "error.param", `"draft_model"`)
	if len(node.commands) > 0 {
		t.Fatalf("the node got %+v", node.commands)
	}
}

func TestSmallRoutes(t *testing.T) {
	node := twoNodes()
	wantJSON(t, node.call(t, "GET", "/node_id", "", 200), "", `"a"`)
	wantJSON(t, node.call(t, "GET", "/nowhere", "", 404), "detail", `"Not Found"`)
	wantJSON(t, node.call(t, "PUT", "/state", "", 405), "detail", `"Method Not Allowed"`)

	lines := strings.Split(node.call(t, "GET", "/metrics", "", 200), "\n")
	for _, want := range []string{"exo_cluster_members 3", "exo_is_master 1", `exo_instances{state="parked"} 1`, "exo_dropped_messages_total 3"} {
		if !slices.Contains(lines, want) {
			t.Errorf("the metrics lack %s", want)
		}
	}
}
