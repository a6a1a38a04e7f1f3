package search

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"exo/core"
	"exo/core/effect"
	"exo/core/wire"
	"exo/sim/internal/world"
)

const (
	// longestFault is more than any fault lasts.
	longestFault = 30 * time.Second
	// settleLimit is how long a healed cluster may take to converge: a stuck start-up has to time out.
	settleLimit = 3 * time.Minute
	// hungAfter so long without a token or an ending, a stream counts as hung. It is enough for a few
	// silent stalls in a row.
	hungAfter = 6 * time.Minute
	// maxWishes keeps operators from filling the cluster and then doing nothing but being refused.
	maxWishes = 4
)

// models[0] is always wished for. The others come and go, and the last needs several machines.
var models = []wire.Card{
	world.Model("staple", 1*world.GiB),
	world.Model("small", 2*world.GiB),
	world.Model("wide", 20*world.GiB),
}

// painter is placed in some runs, and one client keeps asking it for pictures.
var painter = world.ImageModel("painter", wire.FluxDev, 1*world.GiB)

// options are the ways in which operators ask for a model.
var options = []wire.Options{{}, {Tensor: true}, {Draft: &models[0]}, {Tensor: true, Draft: &models[0]}}

// A Tally is how much a run did.
type Tally struct {
	Tokens, Finished, Refused, Cancelled, Orphaned, Calls, Pictures int
	// Rivals is how many nodes were held to taking a model from the hub once between them.
	Rivals int
	// Delegated prompts went to a linked instance, and TakenBack is how many of those came back.
	Delegated, TakenBack int
}

type run struct {
	*world.World
	t     world.T
	plan  Plan
	tally Tally

	working bool
	wishes  []wire.InstanceID // those that operators have asked for and not tried to delete
}

// Run carries a plan out, heals everything, and fails the test if a promise was broken.
func Run(t world.T, plan Plan) (*world.World, Tally) {
	t.Helper()
	r := &run{World: world.New(t, plan.Seed), t: t, plan: plan, working: true}
	for i, m := range plan.Machines {
		n := r.Add(fmt.Sprintf("n%02d", i))
		n.Memory, n.DriftPPM, n.NoWorker, n.ForceMaster = m.MemoryGiB*world.GiB, m.DriftPPM, m.NoWorker, m.ForceMaster
		if n.Bandwidth = m.BandwidthGB * 1e9; n.Bandwidth > 0 {
			n.Plug(fmt.Sprintf("10.1.0.%d", i), 50*time.Microsecond, 1e9)
		}
		n.Disaggregation, n.Draws = true, true
		r.stock(n, i)
	}
	r.StartAll()
	workers := len(slices.DeleteFunc(slices.Clone(plan.Machines), func(m Machine) bool { return m.NoWorker }))
	staple := r.Nodes()[0].Serve(models[0], min(workers, 2))
	if plan.Seed%3 == 0 {
		r.link(staple)
	}
	if plan.Seed%5 == 2 {
		r.Nodes()[0].Serve(painter, min(workers, 2))
		r.draw()
	}

	r.Weather = plan.Weather
	if plan.Garbling > 0 {
		r.Garble = func(_, _ *world.Node, _ wire.Message) bool { return r.Random().IntN(100) < plan.Garbling }
	}
	for _, fault := range plan.Faults {
		r.After(fault.At, func() { r.strike(fault) })
	}
	for range plan.Clients {
		r.chat()
	}
	for range plan.Visitors {
		r.visit()
	}
	r.watchForInterruptions()
	for range plan.Operators {
		r.operate()
	}
	r.watchForHangs()
	r.watchForLeaks()
	r.Run(plan.Duration + longestFault)

	r.working, r.Weather, r.Garble = false, world.Weather{}, nil
	r.wantConvergence()
	r.wantAnswersKept(r.Calls(), r.Nodes()[0].View().State)
	r.wantService()
	r.wantLoadingOnDemand()
	if plan.Unsplit {
		r.wantLinearizable()
	}
	r.tally.Delegated, r.tally.TakenBack = len(r.Notes(effect.NoteDelegated, "")), len(r.Notes(effect.NoteTakenBack, ""))
	r.tally.Calls = len(r.Calls())
	r.wantEachByteOnce()
	if r.tally.Tokens < 20 || r.tally.Calls < 10 {
		t.Fatalf("the run did too little to show anything: %+v", r.tally)
	}
	return r.World, r.tally
}

// link gives an instance another to read its long prompts, if there is room for one.
func (r *run) link(decoder wire.InstanceID) {
	via := r.Nodes()[0]
	place := via.Place(models[0], 1)
	if r.RunUntil("a second instance is placed or refused", func() bool { return place.Answer != nil }); place.Code() == "" {
		via.Link("link", []wire.InstanceID{place.Instance()}, []wire.InstanceID{decoder}).Want("")
	}
}

func pick[T any](r *run, from []T) T { return from[r.Random().IntN(len(from))] }

// later has a client or an operator act through some node, after a pause of up to most.
func (r *run) later(most time.Duration, act func(*world.Node)) {
	r.After(time.Duration(r.Random().Int64N(int64(most))), func() {
		switch via := pick(r, r.Nodes()); {
		case !r.working:
		case via.Up():
			act(via)
		default:
			r.later(most, act)
		}
	})
}

func (r *run) chat() {
	r.later(2*time.Second, func(via *world.Node) {
		s := via.Chat(world.Chat{
			Model:  pick(r, []wire.Card{models[0], models[0], models[0], models[1], models[2]}),
			Prompt: pick(r, []int{20, 20, 200, 2500}), Answer: 1 + r.Random().IntN(150),
			Then: func(s *world.Stream) {
				r.count(s)
				r.chat()
			},
		})
		if r.Random().IntN(8) == 0 {
			r.After(time.Duration(r.Random().Int64N(int64(10*time.Second))), s.Cancel)
		}
	})
}

func (r *run) draw() {
	r.later(2*time.Second, func(via *world.Node) {
		d := wire.Drawing{Count: 1 + r.Random().IntN(3), Partials: r.Random().IntN(3), Steps: 4}
		s := via.Chat(world.Chat{Model: painter, Drawing: &d, Answer: d.Count * (d.Partials + 1), Then: func(s *world.Stream) {
			r.tally.Pictures += s.Tokens
			r.draw()
		}})
		if r.Random().IntN(8) == 0 {
			r.After(time.Duration(r.Random().Int64N(int64(5*time.Second))), s.Cancel)
		}
	})
}

func (r *run) count(s *world.Stream) {
	// Every disk holds this wish, and nobody deletes it.
	if why := s.Refusal; s.Model.Model == models[0].Model && (why.Code == wire.NotFound || strings.Contains(why.Reason, "was deleted")) {
		r.t.Fatalf("at %s, %s was told that %s", r.Now(), s, why.Reason)
	}
	r.tally.Tokens += s.Tokens
	*map[world.Ending]*int{
		world.Finished: &r.tally.Finished, world.Refused: &r.tally.Refused,
		world.Cancelled: &r.tally.Cancelled, world.Orphaned: &r.tally.Orphaned,
	}[s.Ending]++
}

// operate does not wait for its last call, and names instances whose creation is still open, so
// that calls race.
func (r *run) operate() {
	r.later(min(r.plan.Duration/20, 2*time.Minute), func(via *world.Node) {
		switch choice := r.Random().IntN(5); {
		case len(r.wishes) == 0 || (choice < 2 && len(r.wishes) < maxWishes):
			r.wishes = append(r.wishes, via.PlaceWith(pick(r, models[1:]), 1+r.Random().IntN(2), pick(r, options)).Instance())
		case choice < 3:
			id := pick(r, r.wishes)
			via.Delete(id)
			if r.Random().IntN(2) == 0 {
				r.wishes = slices.DeleteFunc(r.wishes, func(other wire.InstanceID) bool { return other == id })
			}
		default:
			via.Get(cmp.Or(pick(r, r.Calls()[max(len(r.Calls())-6, 0):]).Instance(), pick(r, r.wishes)))
		}
		r.operate()
	})
}

func (r *run) watchForHangs() {
	for _, s := range r.OpenStreams() {
		if s.Silence() > hungAfter {
			r.t.Fatalf("at %s, %s has hung for %s", r.Now(), s, s.Silence())
		}
	}
	r.After(10*time.Second, r.watchForHangs)
}

// watchForLeaks wants what a node holds to depend on the cluster and its load, and not on its past.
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

// wantConvergence wants every call and stream to end, and the healed cluster to agree.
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

// wantService wants whatever is said to be ready to answer, be it after one more recovery from a
// silent fault. Then it wants the cluster to be cleared, and to serve a new model through every node.
func (r *run) wantService() {
	r.t.Helper()
	first := r.Nodes()[0]
	for _, instance := range first.View().State.Instances {
		if view := first.View(); view.Condition(instance.ID) == core.Ready && instance.OnDemand == nil {
			chat := world.Chat{Model: view.State.Wish(instance.ID).Card, Answer: 3}
			if chat.Model.Draws() {
				chat.Drawing = &wire.Drawing{Count: chat.Answer, Steps: 1}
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
