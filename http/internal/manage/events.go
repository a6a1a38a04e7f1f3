package manage

import (
	"cmp"
	"fmt"
	"net/http"

	"github.com/google/uuid"

	"exo/core/cluster"
)

// events shows the retained log: what its snapshot holds, and then each entry.
func (api API) events(*http.Request) (any, error) {
	view, events := api.Node.View(), []object{}
	add := func(entry cluster.Entry, state cluster.State, subject string) {
		if tag, body := api.event(entry, state); tag != "" {
			name := fmt.Append(nil, state.Session.Master, state.Session.Term, " ", state.Index, " ", subject)
			body["eventId"], body["index"] = uuid.NewSHA1(uuid.Nil, name), int64(state.Index)-1
			events = append(events, tagged(tag, body))
		}
	}
	snapshot := view.Log.Snapshot
	for _, member := range snapshot.Members {
		add(cluster.Entry{Joined: &member}, snapshot, string(member.Node))
	}
	for instance := range snapshot.Specs() {
		add(cluster.Entry{Instance: &instance}, snapshot, string(instance.ID))
	}
	for _, link := range snapshot.LiveLinks() {
		add(cluster.Entry{InstanceLink: &link}, snapshot, link.ID)
	}
	before := snapshot
	for entry, state := range view.History() {
		if !sameGeneration(entry, before) {
			add(entry, state, "")
		}
		before = state
	}
	return snakeCase(events), nil
}

// sameGeneration reports whether an entry leaves a running instance's assignment as it was.
func sameGeneration(e cluster.Entry, before cluster.State) bool {
	if e.Instance == nil || e.Instance.Assignment == nil {
		return false
	}
	was, _ := before.Instance(e.Instance.ID)
	return was.Assignment != nil && was.Assignment.Generation == e.Instance.Assignment.Generation
}

// event renders a log entry, given the state after it. The tag is empty for entries that are not shown.
func (api API) event(e cluster.Entry, state cluster.State) (tag string, body object) {
	switch {
	case e.Joined != nil:
		return "NodeJoined", object{"nodeId": e.Joined.Node}
	case e.Expected != "":
		return "NodeExpected", object{"nodeId": e.Expected}
	case e.Left != "":
		return "NodeTimedOut", object{"nodeId": e.Left}
	case e.Unloaded != "":
		return "InstanceDeleted", object{"instanceId": e.Unloaded}
	case e.Record != nil && e.Record.Spec == nil:
		return "InstanceDeleted", object{"instanceId": e.Record.ID}
	case e.Record != nil:
		return "InstanceRequested", object{"instanceId": e.Record.ID, "modelId": e.Record.Spec.Card.Model}
	case e.InstanceLink != nil && len(e.InstanceLink.Prefill) == 0:
		return "InstanceLinkDeleted", object{"linkId": e.InstanceLink.ID}
	case e.InstanceLink != nil:
		return "InstanceLinkCreated", object{"link": shownLink(*e.InstanceLink)}
	case e.Instance == nil || state.Spec(e.Instance.ID) == nil:
		return "", nil
	case e.Instance.Assignment == nil:
		return "InstanceWaiting", object{"instanceId": e.Instance.ID, "reason": cmp.Or(e.Instance.Message, "it is about to be placed")}
	}
	spec := state.Spec(e.Instance.ID)
	return "InstanceCreated", object{"instance": layoutOf(*e.Instance, spec.Card, spec.Runners).tagged(api.cardEncoder(state))}
}
