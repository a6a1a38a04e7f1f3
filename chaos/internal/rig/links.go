package rig

import (
	"encoding/json"
	"net/http"
	"strconv"
)

type object = map[string]any

func (n *Node) post(path string, body object) {
	n.t.Helper()
	text, err := json.Marshal(body)
	Check(n.t, err)
	_, err = n.API.Send(http.MethodPost, path, text)
	Check(n.t, err)
}

// Pin serves a model as a pipeline over some nodes, and waits until it is ready. The bounds are the
// first layer of each, and then the number of layers.
func (n *Node) Pin(id, model string, holders []*Node, bounds ...int) {
	n.t.Helper()
	runners, shards := object{}, object{}
	for rank, holder := range holders {
		runner := id + strconv.Itoa(rank)
		runners[holder.ID], shards[runner] = runner, object{"deviceRank": rank, "startLayer": bounds[rank], "endLayer": bounds[rank+1]}
	}
	n.post("/instance", object{"instance": object{
		"instanceId": id, "shardAssignments": object{"modelId": model, "nodeToRunner": runners, "runnerToShard": shards},
	}})
	n.cluster.Await("instance "+id+" to be ready", func() bool { return n.State().Instances[id].State == "ready" })
}

// Link has one instance prefill for another.
func (n *Node) Link(prefill, decode string) {
	n.t.Helper()
	n.post("/v1/instance-links", object{"prefill_instances": []string{prefill}, "decode_instances": []string{decode}})
}
