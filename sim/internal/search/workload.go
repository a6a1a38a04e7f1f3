package search

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"exo/core/cluster"
	"exo/core/inference"
	"exo/sim/internal/world"
)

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
			Model:  pick(r, []cluster.Card{models[0], models[0], models[0], models[1], models[2]}),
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

func (r *run) generateImages() {
	r.later(2*time.Second, func(via *world.Node) {
		d := inference.ImageRequest{Count: 1 + r.Random().IntN(3), Partials: r.Random().IntN(3), Steps: 4}
		s := via.Chat(world.Chat{Model: imageModel, ImageRequest: &d, Answer: d.Count * (d.Partials + 1), Then: func(s *world.Stream) {
			r.tally.Images += s.Tokens
			r.generateImages()
		}})
		if r.Random().IntN(8) == 0 {
			r.After(time.Duration(r.Random().Int64N(int64(5*time.Second))), s.Cancel)
		}
	})
}

func (r *run) count(s *world.Stream) {
	// Every disk holds this spec, and nobody deletes it.
	if why := s.Err; s.Model.Model == models[0].Model && (why.Code == cluster.NotFound || strings.Contains(why.Reason, "was unloaded")) {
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
		case len(r.placed) == 0 || (choice < 2 && len(r.placed) < maxPlaced):
			r.placed = append(r.placed, via.PlaceWith(pick(r, models[1:]), 1+r.Random().IntN(2), pick(r, options)).Instance())
		case choice < 3:
			id := pick(r, r.placed)
			via.Delete(id)
			if r.Random().IntN(2) == 0 {
				r.placed = slices.DeleteFunc(r.placed, func(other cluster.InstanceID) bool { return other == id })
			}
		default:
			via.Get(cmp.Or(pick(r, r.Calls()[max(len(r.Calls())-6, 0):]).Instance(), pick(r, r.placed)))
		}
		r.operate()
	})
}
