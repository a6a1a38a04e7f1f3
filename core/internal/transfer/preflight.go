package transfer

import (
	"slices"

	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/input"
)

type preflight int

const (
	untried preflight = iota
	trying
	passed
)

func (f *fetch) isWeights(file *file) bool { return f.card.Format.IsWeights(file.Path) }

// clearedForWeights reports whether a fetch may take weights. Until then it takes only the other
// files, and has those tried, so that a model that cannot start costs seconds and not hours.
//
// Nothing is tried on a node that runs no models, or once some weights are here, so that a shard
// that grows in recovery does not wait. Image models and towers have no tokenizer of this kind.
func (t *Transfers) clearedForWeights(f *fetch) bool {
	if f.preflight != untried {
		return f.preflight == passed
	}
	heldWeights := func(file *file) bool { return f.isWeights(file) && file.stage == cluster.FileComplete }
	lackingOther := func(file *file) bool {
		return !f.isWeights(file) && file.stage != cluster.FileComplete && f.wants(file)
	}
	switch {
	case t.peers.Self.Status.Profile.Backend == "" || f.card.Kind.Diffusion() || f.card.Kind == cluster.VisionTower || len(f.paths) > 0 || slices.ContainsFunc(f.files, heldWeights):
		f.preflight = passed
	case !slices.ContainsFunc(f.files, lackingOther):
		f.preflight = trying
		t.out.Emit(effect.Preflight{Fetch: f.id, Dir: f.dir})
	}
	return f.preflight == passed
}

// Preflighted takes in whether a model could start.
func (t *Transfers) Preflighted(in input.Preflighted) {
	if f := t.fetchIn(in.Fetch, copying); f != nil && in.Problem != "" {
		t.end(f, string(f.card.Model)+" cannot start, so its weights were not fetched: "+in.Problem)
	} else if f != nil {
		f.preflight = passed
	}
}
