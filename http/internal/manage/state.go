package manage

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"exo/core"
	"exo/core/cluster"
	"exo/core/inference"
	"exo/http/internal/jsonio"
	"exo/http/internal/route"
	"exo/http/overview"
)

// Overview builds the reply of GET /v1/cluster.
func (api API) Overview(view core.View) overview.Cluster {
	facts := overview.Facts{View: view, Now: time.Now().UTC(), Keyed: api.Keyed, Problems: api.PeerProblems(), Nearby: api.Mesh.Nearby()}
	if api.SkippedCards != nil {
		facts.SkippedCards = api.SkippedCards()
	}
	return overview.Of(facts)
}

func (api API) cluster(*http.Request) (any, error) { return api.Overview(api.Node.View()), nil }

// state answers from this node's replica and the node statuses that it has received.
func (api API) state(r *http.Request) (any, error) {
	view := api.Node.View()
	state := object{
		"lastEventAppliedIdx":     int64(view.State.Index) - 1,
		"master":                  jsonio.OrNull(view.Nodes[0].Master),
		"peerProblems":            append(overview.OtherSessions(view), api.PeerProblems()...),
		"thunderboltBridgeCycles": list(view.BridgeLoops()),
		"customModelCards":        customCards(view.State),
		"instanceLinks":           linksByID(view.State),
		"prefillServerPorts":      object{}, // Unused, since KV travels over the mesh, but clients require the key.
	}
	addInstances(state, view, api.cardEncoder(view.State))
	addNodes(state, view, api.cardEncoder(view.State))

	path := route.Param(r, "path")
	if part, ok := descend(jsonio.Marshal(state), path); ok {
		return part, nil
	}
	return nil, &jsonio.Problem{Status: http.StatusNotFound, Message: fmt.Sprintf("the state has nothing at %q", path)}
}

func addInstances(state object, view core.View, encodeCard cardEncoder) {
	instances, statuses, runners, tasks := object{}, object{}, object{}, object{}
	for instance, spec := range view.State.Specs() {
		l := layoutOf(instance, spec.Card, spec.Runners)
		instances[string(instance.ID)] = l.tagged(encodeCard)
		statuses[string(instance.ID)] = instanceStatus(view, instance, spec)

		var requests []inference.RequestID
		for rank, shard := range l.Shards {
			report, _ := view.Report(&l.Assignment, rank)
			if instance.Parked {
				report.Failure = instance.LastFailure
			}
			requests = append(requests, report.Requests...)
			runners[l.runnerID(rank)] = runnerStatus(report, shard, len(requests) > 0)
		}
		for _, id := range requests {
			tasks[string(id)] = tagged(taskTag(spec.Card), object{
				"taskId": id, "commandId": id, "instanceId": instance.ID, "taskStatus": "Running",
				"taskParams": object{"model": spec.Card.Model, "input": []any{}}, "errorType": nil, "errorMessage": nil,
			})
		}
	}
	state["instances"], state["instanceStatus"], state["runners"], state["tasks"] = instances, statuses, runners, tasks
}

func taskTag(card cluster.Card) string {
	switch card.Kind {
	case cluster.ImageEditor:
		return "ImageEdits"
	case cluster.ImageGenerator:
		return "ImageGeneration"
	}
	return "TextGeneration"
}

// descend follows a path of keys and indices. Segments past a scalar are skipped.
func descend(value json.RawMessage, path string) (json.RawMessage, bool) {
	for segment := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' }) {
		var fields map[string]json.RawMessage
		var elements []json.RawMessage
		switch {
		case value[0] == '{' && json.Unmarshal(value, &fields) == nil:
			if value = fields[segment]; value == nil {
				return nil, false
			}
		case value[0] == '[' && json.Unmarshal(value, &elements) == nil:
			i, err := strconv.Atoi(segment)
			if err != nil || i < 0 || i >= len(elements) {
				return nil, false
			}
			value = elements[i]
		}
	}
	return value, true
}
