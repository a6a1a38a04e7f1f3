package transfer

import (
	"slices"
	"time"

	"exo/core/effect"
	"exo/core/internal/outbox"
	"exo/core/mono"
	"exo/core/wire"
)

// mendEvery spaces the tries at a copy that stays damaged, as on a disk that is failing.
const mendEvery = 5 * time.Minute

// A mend is the fetching of a model's damaged files, which nobody has to ask for.
type mend struct {
	model wire.ModelID
	// A try is active until a fetch that began after the one named here has ended.
	active bool
	after  effect.FetchID
	nextAt mono.Time
}

// compareDamage tells of what a scan has newly found, or finds no more.
func (t *Transfers) compareDamage(scanned wire.Shelf) {
	for _, d := range t.shelf.Damage {
		part, _ := scanned.Part(d.Model)
		if !slices.Contains(scanned.Damage, d) && (scanned.Holds(d.Model) || slices.Contains(part.Held, d.Path)) {
			t.out.Note(effect.NoteDamage, "this node has a sound %s of %s again", d.Path, d.Model)
		}
	}
	for _, d := range scanned.Damage {
		if slices.Contains(t.shelf.Damage, d) {
			continue
		}
		t.out.Note(effect.NoteDamage, "%s", d)
		held := func(file *file) bool { return file.Path == d.Path && file.stage == wire.FileHeld }
		if f := t.fetchOf(d.Model); f != nil && f.dir == d.Dir && (len(f.files) == 0 || slices.ContainsFunc(f.files, held)) {
			f.spoilt = true
			t.end(f, "")
		}
	}
}

func (t *Transfers) reviewMends(now mono.Time) {
	t.mends = slices.DeleteFunc(t.mends, func(m *mend) bool {
		_, damaged := t.shelf.DamageOf(m.model)
		return !damaged
	})
	for _, d := range t.shelf.Damage {
		m := t.mendOf(d.Model)
		if m == nil {
			m = &mend{model: d.Model, nextAt: now}
			t.mends = append(t.mends, m)
		}
		if !m.active && t.mendable(d) && t.out.Due(now, m.nextAt) {
			m.active, m.after = true, t.lastFetch
			t.out.Announce(outbox.AtOnce)
		}
	}
}

// mendable reports whether exo may replace a file, and knows where to get it. A read-only copy takes
// the download of another whole one, which is for a user to ask for.
func (t *Transfers) mendable(d wire.Damage) bool {
	part, _ := t.shelf.Part(d.Model)
	if part.Dir != d.Dir || part.Files == 0 || t.shelf.NoDownloads {
		return false
	}
	return (!t.shelf.Offline && part.Card.Revision != "") ||
		slices.ContainsFunc(t.holders(&fetch{card: part.Card}), func(h holder) bool { return h.stage(d.Path) == wire.FileHeld })
}

func (t *Transfers) mendOf(model wire.ModelID) *mend {
	if i := slices.IndexFunc(t.mends, func(m *mend) bool { return m.model == model }); i >= 0 {
		return t.mends[i]
	}
	return nil
}

// wantMends asks for the damaged files alone, since the folder may be only a shard's.
func (t *Transfers) wantMends() (wants []want) {
	for _, d := range t.shelf.Damage {
		if part, _ := t.shelf.Part(d.Model); t.mendOf(d.Model).active && part.Dir == d.Dir {
			wants = append(wants, want{card: part.Card, paths: []string{d.Path}})
		}
	}
	return wants
}

func (t *Transfers) endMend(now mono.Time, f *fetch) {
	if m := t.mendOf(f.card.Model); m != nil && m.active && f.id > m.after && !f.spoilt {
		m.active, m.nextAt = false, now.Add(mendEvery)
	}
}

// hastenMend gives a model its next try at once, because a user has asked.
func (t *Transfers) hastenMend(model wire.ModelID) {
	t.mends = slices.DeleteFunc(t.mends, func(m *mend) bool { return m.model == model && !m.active })
}

func (t *Transfers) mending() (models []wire.ModelID) {
	for _, m := range t.mends {
		if m.active {
			models = append(models, m.model)
		}
	}
	return models
}

// unmended names the damage, on this node or else on a peer, that may be why a model cannot be had.
func (t *Transfers) unmended(model wire.ModelID) string {
	if d, damaged := t.shelf.DamageOf(model); damaged {
		return d.String() + "; " + d.Remedy()
	}
	for peer := range t.peers.Others() {
		if d, damaged := peer.Reading.Shelf.DamageOf(model); damaged {
			return "the only copy is on node " + peer.Node.Short() + ", where " + d.String() + "; " + d.Remedy()
		}
	}
	return ""
}
