package worker

import (
	"slices"

	"exo/core/effect"
	"exo/core/input"
	"exo/core/internal/transfer"
	"exo/core/wire"
)

// A model is one that a rank needs. Its dir is empty until it has been fetched.
type model struct {
	card  wire.Card
	share wire.Share
	dir   string
}

// supplies are what a runner needs before it can start: its models' files and the engine.
type supplies struct {
	transfers *transfer.Transfers
	// engines has the stacks that have been asked for, and whether each is ready.
	engines map[wire.Stack]bool
}

// shareOf returns the part of a model that a rank reads from disk.
func shareOf(a wire.Assignment, index int, card wire.Card) wire.Share {
	if a.Tensor || len(a.Shards) == 1 || card.Draws() {
		return wire.WholeModel
	}
	shard := a.Shards[index]
	return wire.Share{StartLayer: shard.StartLayer, EndLayer: shard.EndLayer, Edges: index == 0 || card.EdgesEverywhere}
}

// supply asks for whatever r still lacks, and reports whether that is nothing.
func (w *Worker) supply(r *rank) bool {
	if r.card.Draws() && !w.peers.Self.Reading.Profile.Has(wire.DrawsImages) { // A master of an earlier release cannot know.
		w.fail(r, &wire.Failure{Cause: wire.CauseSetup, Detail: wire.ImagesOff(r.card.Model).Error()})
		return false
	}
	stack := r.card.Stack()
	supplied, asked := w.engines[stack]
	if !asked {
		w.engines[stack] = false
		w.out.Emit(effect.PrepareEngine{Stack: stack})
	}
	for i, m := range r.models {
		if m.dir != "" {
			continue
		}
		dir, err := w.transfers.Need(m.card, m.share)
		if err != "" {
			w.fail(r, &wire.Failure{Cause: wire.CauseSetup, Detail: err})
			return false
		}
		r.models[i].dir, supplied = dir, supplied && dir != ""
	}
	return supplied
}

// Uses reports whether one of this node's ranks reads a model's files, or is to.
func (w *Worker) Uses(id wire.ModelID) bool {
	return slices.ContainsFunc(w.ranks, func(r *rank) bool {
		return slices.ContainsFunc(r.models, func(m model) bool { return m.card.Model == id })
	})
}

// EnginePrepared takes in the end of the engine's preparation.
func (w *Worker) EnginePrepared(in input.EnginePrepared) {
	if in.Err == "" {
		w.engines[in.Stack] = true
		return
	}
	delete(w.engines, in.Stack)
	for _, r := range w.ranks {
		if r.card.Stack() == in.Stack && r.Phase == wire.Preparing {
			w.fail(r, &wire.Failure{Cause: wire.CauseSetup, Detail: in.Err})
		}
	}
}

// Verified takes in the check of a runner's files. One that has loaded damaged weights answers nonsense.
func (w *Worker) Verified(in input.Verified) {
	if r := w.running(in.Runner); in.Runner != 0 && r != nil && in.Err != "" {
		w.fail(r, &wire.Failure{Cause: wire.CauseSetup, Detail: in.Err})
	}
}
