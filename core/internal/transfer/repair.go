package transfer

import (
	"slices"
	"time"

	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/internal/outbox"
	"exo/core/mono"
)

// repairEvery spaces the tries at a copy that stays damaged, as on a disk that is failing.
const repairEvery = 5 * time.Minute

// A repair downloads a model's damaged files again, automatically.
type repair struct {
	model cluster.ModelID
	// An attempt is active until a fetch with an id above after has ended.
	active bool
	after  effect.FetchID
	nextAt mono.Time
}

// compareDamage emits events for damage that a scan has newly found, or no longer finds.
func (t *Transfers) compareDamage(scanned cluster.Inventory) {
	for _, d := range t.inventory.Damage {
		part, _ := scanned.PartialModel(d.Model)
		if !slices.Contains(scanned.Damage, d) && (scanned.Holds(d.Model) || slices.Contains(part.Held, d.Path)) {
			t.out.Eventf(effect.EventDamage, "this node has a sound %s of %s again", d.Path, d.Model)
		}
	}
	for _, d := range scanned.Damage {
		if slices.Contains(t.inventory.Damage, d) {
			continue
		}
		t.out.Eventf(effect.EventDamage, "%s", d)
		held := func(file *file) bool { return file.Path == d.Path && file.stage == cluster.FileComplete }
		if f := t.fetchOf(d.Model); f != nil && f.dir == d.Dir && (len(f.files) == 0 || slices.ContainsFunc(f.files, held)) {
			f.damaged = true
			t.end(f, "")
		}
	}
}

func (t *Transfers) reconcileRepairs(now mono.Time) {
	t.repairs = slices.DeleteFunc(t.repairs, func(m *repair) bool {
		_, damaged := t.inventory.DamageOf(m.model)
		return !damaged
	})
	for _, d := range t.inventory.Damage {
		m := t.repairOf(d.Model)
		if m == nil {
			m = &repair{model: d.Model, nextAt: now}
			t.repairs = append(t.repairs, m)
		}
		if !m.active && t.repairable(d) && t.out.Due(now, m.nextAt) {
			m.active, m.after = true, t.lastFetch
			t.out.StatusChanged(outbox.AtOnce)
		}
	}
}

// repairable reports whether exo may replace a file, and has a source for it. Repairing a read-only copy
// would mean downloading the whole model again, which is left to the user.
func (t *Transfers) repairable(d cluster.Damage) bool {
	part, _ := t.inventory.PartialModel(d.Model)
	if part.Dir != d.Dir || part.Files == 0 || t.inventory.NoDownloads {
		return false
	}
	return (!t.inventory.Offline && part.Card.Revision != "") ||
		slices.ContainsFunc(t.holders(&fetch{card: part.Card}), func(h holder) bool { return h.stage(d.Path) == cluster.FileComplete })
}

func (t *Transfers) repairOf(model cluster.ModelID) *repair {
	if i := slices.IndexFunc(t.repairs, func(m *repair) bool { return m.model == model }); i >= 0 {
		return t.repairs[i]
	}
	return nil
}

// wantRepairs asks for the damaged files alone, since the folder may be only a shard's.
func (t *Transfers) wantRepairs() (wants []want) {
	for _, d := range t.inventory.Damage {
		if part, _ := t.inventory.PartialModel(d.Model); t.repairOf(d.Model).active && part.Dir == d.Dir {
			wants = append(wants, want{card: part.Card, paths: []string{d.Path}})
		}
	}
	return wants
}

func (t *Transfers) endRepair(now mono.Time, f *fetch) {
	if m := t.repairOf(f.card.Model); m != nil && m.active && f.id > m.after && !f.damaged {
		m.active, m.nextAt = false, now.Add(repairEvery)
	}
}

// retryRepairNow gives a model its next try at once, because a user has asked.
func (t *Transfers) retryRepairNow(model cluster.ModelID) {
	t.repairs = slices.DeleteFunc(t.repairs, func(m *repair) bool { return m.model == model && !m.active })
}

func (t *Transfers) repairing() (models []cluster.ModelID) {
	for _, m := range t.repairs {
		if m.active {
			models = append(models, m.model)
		}
	}
	return models
}

// describeDamage names the damage, on this node or else on a peer, that may be why a model cannot be had.
func (t *Transfers) describeDamage(model cluster.ModelID) string {
	if d, damaged := t.inventory.DamageOf(model); damaged {
		return d.String() + "; " + d.Remedy()
	}
	for peer := range t.peers.Others() {
		if d, damaged := peer.Status.Inventory.DamageOf(model); damaged {
			return "the only copy is on node " + peer.Node.Short() + ", where " + d.String() + "; " + d.Remedy()
		}
	}
	return ""
}
