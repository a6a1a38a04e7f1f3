package search

import (
	"slices"
	"time"

	"exo/core/cluster"
	"exo/core/inference"
	"exo/sim/internal/world"
)

// guests are only ever loaded on demand. The first is on every disk and the others on some, and no
// two of them fit on the smallest machine.
var guests = []cluster.Card{
	world.Model("resident", 4*world.GiB),
	world.Model("guest", 5*world.GiB),
	world.Model("bulky", 6*world.GiB),
}

// keepAlives are those of visitors' requests. None is longer than a node's own.
var keepAlives = []*time.Duration{nil, nil, new(time.Duration(0)), new(3 * time.Second), new(time.Duration(-1))}

// stock puts guests on the disk of the i-th machine. The first has them all.
func (r *run) stock(n *world.Node, i int) {
	for j, card := range guests {
		if i%(j+1) == 0 {
			n.AddModel(card)
		}
	}
}

// visit mostly makes requests, some of which generate nothing. Now and then it unloads or pulls.
func (r *run) visit() {
	r.later(10*time.Second, func(via *world.Node) {
		chat := world.Chat{Model: pick(r, guests), KeepAlive: pick(r, keepAlives), Then: func(s *world.Stream) {
			if s.Model.Model == guests[0].Model && s.Err.Code == cluster.NotFound {
				r.t.Fatalf("at %s, %s was told that %s", r.Now(), s, s.Err.Reason)
			}
			r.count(s)
			r.visit()
		}}
		switch r.Random().IntN(10) {
		case 0:
			via.Unload(chat.Model)
		case 1:
			r.After(time.Duration(r.Random().Int64N(int64(5*time.Second))), via.Pull(pick(r, models)).Cancel)
		}
		if chat.Task = pick(r, []inference.Task{inference.Chat, inference.Chat, inference.Chat, inference.Count, inference.Load, inference.Count}); chat.Task == inference.Chat {
			chat.Answer = 1 + r.Random().IntN(100)
		}
		via.Chat(chat)
	})
}

// watchForInterruptions checks that no model is unloaded while it answers, in the runs where no load
// request is lost.
func (r *run) watchForInterruptions() {
	if r.plan.Unsplit && r.plan.Weather.Loss == 0 && r.plan.Garbling == 0 {
		r.Interrupted = func(s *world.Stream) {
			r.t.Fatalf("at %s, %s was unloaded while it answered %s", r.Now(), s.Model.Model, s)
		}
	}
}

// wantLoadingOnDemand asks for all guests at once, in a cluster that fits at least one. It checks that all
// answer without a download, and leave no instance or record behind.
func (r *run) wantLoadingOnDemand() {
	r.t.Helper()
	first := r.Nodes()[0]
	downloaded := func() (bytes int64) {
		for _, n := range r.Nodes() {
			for _, card := range guests {
				bytes += n.Downloaded(card) + n.Copied(card)
			}
		}
		return bytes
	}
	before := downloaded()
	var streams []*world.Stream
	for _, card := range guests {
		streams = append(streams, pick(r, r.Nodes()).Chat(world.Chat{Model: card, Answer: 3, KeepAlive: new(time.Second)}))
	}
	r.WantWhole(hungAfter, streams...)
	if downloaded() != before {
		r.t.Fatalf("requests set off a download of what %s holds and has room for", first.Name)
	}

	for _, card := range models {
		first.Unload(card).WantDone()
	}
	r.Run(3 * time.Second)
	state := first.View().State
	if slices.ContainsFunc(state.Instances, func(i cluster.Instance) bool { return i.OnDemand != nil }) {
		r.t.Fatalf("an instance has outstayed its time among %+v", state.Instances)
	}
	for _, record := range state.Records {
		if !slices.ContainsFunc(r.Calls(), func(c *world.Call) bool { return c.Instance() == record.ID }) {
			r.t.Fatalf("no call made the record %s", record.ID)
		}
	}
}
