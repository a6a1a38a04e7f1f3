package dispatch

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"exo/core/mono"
	"exo/core/wire"
)

const (
	// patience is how long a request waits when no instance of its model is even on its way.
	patience = 30 * time.Second
	// turnPatience is how long it waits for the memory of on-demand instances that are answering.
	turnPatience = 2 * time.Minute
)

// A replica may have more requests than the idlest, and still be chosen for its cache: one for every
// bytesPerRequest more that it holds, up to a limit. Or one system prompt would draw every client.
const (
	bytesPerRequest   = 1024
	mostExtraRequests = 4
)

// prospects sum up the instances of a request's model.
type prospects struct {
	ready             []*wire.Assignment
	instances, parked int
	// spoilt counts those that have just failed to be set up on a node whose copy is damaged.
	spoilt int
	// One is starting, or is queued behind other models, or else does neither for this reason.
	starting, queued bool
	reason           string
	onDemand         bool
	// sees is whether any of them has a vision tower, ready or not.
	sees bool
}

func (o *Owner) survey(r *request, state wire.State) (p prospects) {
	for instance, wish := range state.Wishes() {
		if wish.Card.Model != r.Model || !state.Witnessed(wish) {
			continue
		}
		p.instances++
		p.sees = p.sees || wish.Card.Sees
		if f := instance.LastFailure; instance.Failures > 0 && f != nil && f.Cause == wire.CauseSetup && o.hasDamage(state, f.Node, r.Model) {
			p.spoilt++
		}
		if instance.OnDemand != nil && instance.Parked && !r.demands {
			// That is the answer to earlier requests. This one gets a new try once they have had it.
			p.reason = instance.Waiting
			continue
		}
		p.onDemand = p.onDemand || instance.OnDemand != nil
		switch a := instance.Assignment; {
		case instance.Parked:
			p.reason = instance.Waiting
			p.parked++
		case a == nil:
			p.reason = instance.Waiting
			p.queued = p.queued || (instance.OnDemand != nil && instance.LastFailure == nil)
		case o.peers.Ready(a) && a.Generation != r.avoid:
			p.ready = append(p.ready, a)
		case o.starting(a):
			p.starting = true
		default:
			p.reason = fmt.Sprintf("this node gets no answer from node %s, which runs it", a.Shards[0].Node.Short())
		}
	}
	return p
}

// route sends a request to an instance that is ready, or lets it wait, or refuses it.
func (o *Owner) route(now mono.Time, r *request, state wire.State, settled bool) {
	if reason := o.unfit(r, state, settled); reason != "" {
		o.refuse(r, wire.Invalid, reason)
		return
	}
	p := o.survey(r, state)
	if reason := o.blindness(r, state, &p); reason != "" {
		o.refuse(r, wire.Invalid, reason)
		return
	}
	_, shelved := o.peers.Shelved(state, r.Model)
	r.loads = p.instances == 0 && shelved
	r.demands = r.loads || p.onDemand

	absent := p.instances == 0 && !shelved && settled
	damage, mending := "", false
	if absent || (!shelved && settled && p.instances > 0 && p.spoilt == p.instances && o.hubless(state)) {
		damage, mending = o.damage(state, r.Model)
	}

	giveUp := r.since.Add(patience)
	if p.starting || mending {
		r.since, giveUp = now, mono.Never // A download can take hours, and the watchdogs bound the rest.
	} else if p.queued {
		r.since, r.turnBy = now, cmp.Or(r.turnBy, now.Add(turnPatience))
		giveUp = r.turnBy
	}

	switch {
	case len(p.ready) > 0:
		r.Prompt = shownTo(state.Wish(p.ready[0].Instance).Card, r.Prompt)
		o.send(now, r, o.choose(r, forClients(p.ready, state)))
	case p.instances == 0 && state.Deleted(r.instance):
		o.refuse(r, wire.Unavailable, fmt.Sprintf("the instance of %s was deleted", r.Model))
	case mending:
	case damage != "":
		o.refuse(r, wire.Unavailable, damage)
	case absent && r.sent:
		o.refuse(r, wire.Unavailable, fmt.Sprintf("%s is no longer on any node's disk", r.Model))
	case absent:
		o.refuse(r, wire.NotFound, fmt.Sprintf("no node has the model %q", r.Model))
	case (p.instances > 0 && p.parked == p.instances) || o.out.Due(now, giveUp):
		o.refuse(r, wire.Unavailable, fmt.Sprintf("%s is unavailable: %s", r.Model, cmp.Or(p.reason, "no master has placed it")))
	}
}

// damage says why a model that members have cannot be loaded, and whether one of them is mending it.
func (o *Owner) damage(state wire.State, model wire.ModelID) (reason string, mending bool) {
	for peer := range o.peers.Members(state) {
		if d, damaged := peer.Reading.Shelf.DamageOf(model); damaged {
			reason = fmt.Sprintf("%s is unavailable: on node %s, %s; %s", model, peer.Node.Short(), d, d.Remedy())
			mending = mending || slices.Contains(peer.Reading.Mending, model)
		}
	}
	return reason, mending
}

func (o *Owner) hasDamage(state wire.State, node wire.NodeID, model wire.ModelID) bool {
	for peer := range o.peers.Members(state) {
		if _, damaged := peer.Reading.Shelf.DamageOf(model); damaged && peer.Node == node {
			return true
		}
	}
	return false
}

// hubless reports whether no member may download, so that trying a model again brings no new file.
func (o *Owner) hubless(state wire.State) bool {
	for peer := range o.peers.Members(state) {
		if shelf := peer.Reading.Shelf; !shelf.Offline && !shelf.NoDownloads {
			return false
		}
	}
	return true
}

// forClients leaves out the instances that only prefill for others, unless no other is ready.
func forClients(ready []*wire.Assignment, state wire.State) []*wire.Assignment {
	others := slices.DeleteFunc(slices.Clone(ready), func(a *wire.Assignment) bool {
		prefills, decodes := state.Roles(a.Instance)
		return prefills && !decodes
	})
	if len(others) == 0 {
		return ready
	}
	return others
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
