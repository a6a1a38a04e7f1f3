package search

import (
	"slices"
	"time"

	"exo/core"
	"exo/core/inference"
	"exo/sim/internal/world"
)

func (r *run) watchForHangs() {
	for _, s := range r.OpenStreams() {
		if s.Silence() > hungAfter {
			r.t.Fatalf("at %s, %s has hung for %s", r.Now(), s, s.Silence())
		}
	}
	r.After(10*time.Second, r.watchForHangs)
}

// watchForLeaks checks that a node's memory depends on the cluster and its load, and does not grow with
// time.
func (r *run) watchForLeaks() {
	for _, n := range r.Nodes() {
		if !n.Up() {
			continue
		}
		const perNode, perClient, perInstance = 40, 60, 30
		nodes := len(r.Nodes())
		bound := 100 + nodes*(perNode+nodes) + (r.plan.Clients+r.plan.Visitors)*perClient + len(n.View().State.Instances)*perInstance
		if footprint := n.Footprint(); footprint > bound {
			r.t.Fatalf("at %s, %s holds %d things, more than %d", r.Now(), n.Name, footprint, bound)
		}
	}
	r.After(time.Minute, r.watchForLeaks)
}

// wantConvergence checks that every call and stream ends, and that the healed cluster agrees.
func (r *run) wantConvergence() {
	r.t.Helper()
	r.RunUntil("every call has ended", func() bool {
		return !slices.ContainsFunc(r.Calls(), func(c *world.Call) bool { return c.Answer == nil })
	})
	if took := r.Settle(); took > settleLimit {
		r.t.Fatalf("the cluster took %s to settle", took)
	}
	r.Await(r.OpenStreams()...)
	r.Settle()
}

// wantService checks that every ready instance answers, if need be after recovering from a fault that had
// gone unnoticed. It then clears the cluster, and serves a new model through every node.
func (r *run) wantService() {
	r.t.Helper()
	first := r.Nodes()[0]
	for _, instance := range first.View().State.Instances {
		if view := first.View(); view.Condition(instance.ID) == core.Ready && instance.OnDemand == nil {
			chat := world.Chat{Model: view.State.Spec(instance.ID).Card, Answer: 3}
			if chat.Model.Kind.Diffusion() {
				chat.ImageRequest = &inference.ImageRequest{Count: chat.Answer, Steps: 1}
			}
			r.WantWhole(hungAfter, pick(r, r.Nodes()).Chat(chat))
		}
	}
	for _, instance := range first.View().State.Instances {
		if instance.OnDemand == nil {
			first.Delete(instance.ID).WantDone()
		}
	}
	id := first.Serve(models[0], 1)
	for _, n := range r.Nodes() {
		if n.View().Condition(id) != core.Ready || n.View().Requests != 0 {
			r.t.Fatalf("%s sees the new instance %s, and has %d requests left", n.Name, n.View().Condition(id), n.View().Requests)
		}
		r.WantWhole(time.Second, n.Chat(world.Chat{Model: models[0], Answer: 3}))
	}
}
