package dispatch

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"exo/core/mono"
	"exo/core/wire"
)

// patience is how long a request waits when no instance of its model is even on its way.
const patience = 30 * time.Second

// A replica may have more requests than the idlest, and still be chosen for its cache: one for every
// bytesPerRequest more that it holds, up to a limit. Or one system prompt would draw every client.
const (
	bytesPerRequest   = 1024
	mostExtraRequests = 4
)

// route sends a request to an instance that is ready, or lets it wait, or refuses it.
func (o *Owner) route(now mono.Time, r *request, state wire.State, settled bool) {
	var ready []*wire.Assignment
	var wishes, parked int
	var reason string
	for _, record := range state.Records {
		if record.Wish == nil || record.Wish.Card.Model != r.Model {
			continue
		}
		wishes++
		instance, _ := state.Instance(record.ID)
		switch a := instance.Assignment; {
		case a == nil:
			reason = instance.Waiting
			if instance.Parked {
				parked++
			}
		case o.peers.Ready(a) && a.Generation != r.avoid:
			ready = append(ready, a)
		case o.starting(a):
			r.since = now // A download can take hours, and the watchdogs bound the rest.
		default:
			reason = fmt.Sprintf("this node gets no answer from node %s, which runs it", a.Shards[0].Node.Short())
		}
	}

	switch {
	case len(ready) > 0:
		o.send(now, r, o.choose(r, ready))
	case wishes == 0 && r.sent:
		o.refuse(r, wire.Unavailable, fmt.Sprintf("the instance of %s was deleted", r.Model))
	case wishes == 0 && settled:
		o.refuse(r, wire.NotFound, fmt.Sprintf("the cluster has no instance of %q%s", r.Model, onlyOf(state)))
	case (wishes > 0 && parked == wishes) || o.out.Due(now, r.since.Add(patience)):
		o.refuse(r, wire.Unavailable, fmt.Sprintf("%s is unavailable: %s", r.Model, cmp.Or(reason, "the cluster has no master")))
	}
}

// choose prefers the replica that holds the longest prefix of the prompt, and then the least busy.
func (o *Owner) choose(r *request, ready []*wire.Assignment) *wire.Assignment {
	if len(ready) == 1 {
		return ready[0]
	}
	type replica struct {
		*wire.Assignment
		load, held int
	}
	marks := marksOf(r.Prompt)
	var replicas []replica
	for _, a := range ready {
		report, _ := o.peers.Report(a, 0)
		replicas = append(replicas, replica{a, o.load(a), longestHeld(marks, report.Prefixes)})
	}
	slices.SortStableFunc(replicas, func(a, b replica) int { return cmp.Compare(a.load, b.load) })
	idlest := replicas[0]
	replicas = slices.DeleteFunc(replicas, func(r replica) bool {
		return r.load > idlest.load+min((r.held-idlest.held)/bytesPerRequest, mostExtraRequests)
	})
	return slices.MaxFunc(replicas, func(a, b replica) int { return cmp.Compare(a.held, b.held) }).Assignment
}

// onlyOf names the models that are wished for, to a client that may have mistyped one.
func onlyOf(state wire.State) string {
	var models []string
	for _, record := range state.Records {
		if record.Wish != nil {
			models = append(models, string(record.Wish.Card.Model))
		}
	}
	if len(models) == 0 {
		return ""
	}
	slices.Sort(models)
	return ", only of " + strings.Join(slices.Compact(models), ", ")
}

func (o *Owner) starting(a *wire.Assignment) bool {
	report, ok := o.peers.Report(a, 0)
	return ok && !report.Phase.Ready() && report.Phase != wire.Failed
}

// load counts an instance's requests. A reading is up to a second old, which would send a whole
// burst to one replica, so this node counts its own requests itself.
func (o *Owner) load(a *wire.Assignment) (requests int) {
	report, _ := o.peers.Report(a, 0)
	for _, id := range report.Requests {
		if _, own := o.byID[id]; !own {
			requests++
		}
	}
	for _, r := range o.requests {
		if r.attempt != 0 && r.generation == a.Generation {
			requests++
		}
	}
	return requests
}
