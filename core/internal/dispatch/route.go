package dispatch

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"exo/core/cluster"
	"exo/core/mono"
)

const (
	// noInstanceTimeout is how long a request waits when no instance of its model is starting.
	noInstanceTimeout = 30 * time.Second
	// queueTimeout is how long it waits for busy on-demand instances to free their memory.
	queueTimeout = 2 * time.Minute
)

// Cache affinity may outweigh load, but only so far, or one system prompt would draw every client to one
// replica. A replica may have one more request than the idlest for every bytesPerRequest of extra cached
// prefix, up to mostExtraRequests. It may have that many if it alone holds the whole prompt: that is a retry,
// and the first try counts as load until its node is known to be lost.
const (
	bytesPerRequest   = 1024
	mostExtraRequests = 4
)

// availability sums up the instances of a request's model.
type availability struct {
	ready             []*cluster.Assignment
	instances, parked int
	// damaged counts those that have just failed to be set up on a node whose copy is damaged.
	damaged int
	// starting and queued (behind other models) are set if any instance is. Otherwise reason says why not.
	starting, queued bool
	reason           string
	onDemand         bool
	// multimodal is whether any of them has a vision tower, ready or not.
	multimodal bool
}

func (o *Owner) availability(r *request, state cluster.State) (p availability) {
	for instance, spec := range state.Specs() {
		if spec.Card.Model != r.Model || !state.Serves(spec) {
			continue
		}
		p.instances++
		p.multimodal = p.multimodal || spec.Card.Kind == cluster.MultimodalModel
		if f := instance.LastFailure; instance.Failures > 0 && f != nil && f.Cause == cluster.CauseSetup && o.hasDamage(state, f.Node, r.Model) {
			p.damaged++
		}
		if instance.OnDemand != nil && instance.Parked && !r.onDemand {
			// It was parked for earlier requests. Once they have been refused it is unloaded, and this one
			// gets a new try.
			p.reason = instance.Message
			continue
		}
		p.onDemand = p.onDemand || instance.OnDemand != nil
		switch a := instance.Assignment; {
		case instance.Parked:
			p.reason = instance.Message
			p.parked++
			if instance.Reason == cluster.CrashLoop {
				p.reason += fmt.Sprintf(`; "exo load %s" tries again`, r.Model)
			}
		case a == nil:
			p.reason = instance.Message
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
func (o *Owner) route(now mono.Time, r *request, state cluster.State, settled bool) {
	card, stored := o.peers.StoredCard(state, r.Model)
	if reason := o.checkKind(r, card, stored, state, settled); reason != "" {
		o.refuse(r, cluster.Invalid, reason)
		return
	}
	p := o.availability(r, state)
	if reason := o.filterMultimodal(r, state, &p); reason != "" {
		o.refuse(r, cluster.Invalid, reason)
		return
	}
	r.needsInstance = p.instances == 0 && stored
	r.onDemand = r.needsInstance || p.onDemand

	absent := p.instances == 0 && !stored && settled
	damage, repairing := "", false
	if absent || (!stored && settled && p.instances > 0 && p.damaged == p.instances && o.allOffline(state)) {
		damage, repairing = o.damage(state, r.Model)
	}

	giveUp := r.since.Add(noInstanceTimeout)
	if p.starting || repairing {
		r.since, giveUp = now, mono.Never // A download can take hours, and the watchdogs bound the rest.
	} else if p.queued {
		r.since, r.queueDeadline = now, cmp.Or(r.queueDeadline, now.Add(queueTimeout))
		giveUp = r.queueDeadline
	}

	switch {
	case len(p.ready) > 0:
		r.Prompt = supportedBy(state.Spec(p.ready[0].Instance).Card, r.Prompt)
		if to := o.choose(r, forClients(p.ready, state)); (r.consumer != nil && r.consumer.Hold(now, to.Shards[0].Member)) || o.congested(r, to) {
			r.since = now
		} else {
			o.send(now, r, to)
		}
	case p.instances == 0 && state.Deleted(r.instance):
		o.refuse(r, cluster.Unavailable, fmt.Sprintf("the instance of %s was unloaded", r.Model))
	case repairing:
	case damage != "":
		o.refuse(r, cluster.Unavailable, damage)
	case absent && r.sent:
		o.refuse(r, cluster.Unavailable, fmt.Sprintf("%s is no longer on any node's disk", r.Model))
	case absent:
		o.refuse(r, cluster.NotFound, fmt.Sprintf("no node has the model %q", r.Model))
	case (p.instances > 0 && p.parked == p.instances) || o.out.Due(now, giveUp):
		o.refuse(r, cluster.Unavailable, fmt.Sprintf("%s is unavailable: %s", r.Model, cmp.Or(p.reason, "no master has placed it")))
	}
}

// damage says why a model that members have cannot be loaded, and whether one of them is repairing it.
func (o *Owner) damage(state cluster.State, model cluster.ModelID) (reason string, repairing bool) {
	for peer := range o.peers.Members(state) {
		if d, damaged := peer.Status.Inventory.DamageOf(model); damaged {
			reason = fmt.Sprintf("%s is unavailable: on node %s, %s; %s", model, peer.Node.Short(), d, d.Remedy())
			repairing = repairing || slices.Contains(peer.Status.Repairing, model)
		}
	}
	return reason, repairing
}

func (o *Owner) hasDamage(state cluster.State, node cluster.NodeID, model cluster.ModelID) bool {
	for peer := range o.peers.Members(state) {
		if _, damaged := peer.Status.Inventory.DamageOf(model); damaged && peer.Node == node {
			return true
		}
	}
	return false
}

// allOffline reports whether no member may download, so that trying a model again brings no new file.
func (o *Owner) allOffline(state cluster.State) bool {
	for peer := range o.peers.Members(state) {
		if inventory := peer.Status.Inventory; !inventory.Offline && !inventory.NoDownloads {
			return false
		}
	}
	return true
}

// forClients leaves out the instances that only prefill for others, unless no other is ready.
func forClients(ready []*cluster.Assignment, state cluster.State) []*cluster.Assignment {
	others := slices.DeleteFunc(slices.Clone(ready), func(a *cluster.Assignment) bool {
		prefills, decodes := state.Roles(a.Instance)
		return prefills && !decodes
	})
	if len(others) == 0 {
		return ready
	}
	return others
}

// choose prefers the replica that holds the longest prefix of the prompt, and then the least busy.
func (o *Owner) choose(r *request, ready []*cluster.Assignment) *cluster.Assignment {
	if len(ready) == 1 {
		return ready[0]
	}
	type replica struct {
		*cluster.Assignment
		load, held int
	}
	if r.marks == nil {
		r.marks = marksOf(r.Prompt)
	}
	var replicas []replica
	for _, a := range ready {
		report, _ := o.peers.Report(a, 0)
		replicas = append(replicas, replica{a, o.load(a), longestHeld(r.marks, report.Prefixes)})
	}
	slices.SortStableFunc(replicas, func(a, b replica) int { return cmp.Compare(a.load, b.load) })
	idlest := replicas[0]
	replicas = slices.DeleteFunc(replicas, func(other replica) bool {
		extra := min((other.held-idlest.held)/bytesPerRequest, mostExtraRequests)
		if other.held > idlest.held && other.held == r.marks[len(r.marks)-1].length {
			extra = mostExtraRequests
		}
		return other.load > idlest.load+extra
	})
	return slices.MaxFunc(replicas, func(a, b replica) int { return cmp.Compare(a.held, b.held) }).Assignment
}

func (o *Owner) starting(a *cluster.Assignment) bool {
	report, ok := o.peers.Report(a, 0)
	return ok && !report.Phase.Ready() && report.Phase != cluster.Failed
}

// load counts an instance's requests. Statuses are up to a second old, which would send a whole burst to
// one replica, so this node counts its own requests directly.
func (o *Owner) load(a *cluster.Assignment) (requests int) {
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
