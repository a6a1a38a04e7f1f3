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

// clearedForWeights reports whether a fetch may download weights. It first downloads the small files and
// runs a preflight check on them, so that a model that cannot start fails in seconds instead of hours.
//
// The check is skipped on a node that runs no models, and once some weights are here, so that recovery does
// not wait for it.
func (t *Transfers) clearedForWeights(f *fetch) bool {
	if f.preflight != untried {
		return f.preflight == passed
	}
	heldWeights := func(file *file) bool { return f.isWeights(file) && file.stage == cluster.FileComplete }
	lackingOther := func(file *file) bool {
		return !f.isWeights(file) && file.stage != cluster.FileComplete && f.wants(file)
	}
	switch {
	case t.peers.Self.Status.Profile.Backend == "" || !f.card.HasPreflight() || len(f.paths) > 0 || slices.ContainsFunc(f.files, heldWeights):
		f.preflight = passed
	case !slices.ContainsFunc(f.files, lackingOther):
		f.preflight = trying
		t.out.Emit(effect.Preflight{Fetch: f.id, Dir: f.dir})
	}
	return f.preflight == passed
}

// Preflighted records whether a model could start.
func (t *Transfers) Preflighted(in input.Preflighted) {
	if f := t.fetchIn(in.Fetch, copying); f != nil && in.Problem != "" {
		t.end(f, string(f.card.Model)+" cannot start, so its weights were not fetched: "+in.Problem)
	} else if f != nil {
		f.preflight = passed
	}
}
