// Package idle times how long on-demand instances have gone without a request.
//
// Every node keeps the time, from the demands in its peers' readings. So using a model writes
// nothing, any node can say when one expires, and a new master restarts no timer.
package idle

import (
	"slices"

	"exo/core/internal/peers"
	"exo/core/mono"
	"exo/core/wire"
)

// A Spell is the time since an instance's last request ended.
type Spell struct {
	Instance wire.InstanceID
	Since    mono.Time
}

// Spells are those of the idle instances, the longest first. A value is never changed.
type Spells []Spell

// Update returns the spells as they are now.
func (s Spells) Update(now mono.Time, state wire.State, table *peers.Table) (updated Spells) {
	idle := func(instance wire.Instance) bool {
		return instance.OnDemand != nil && instance.Assignment != nil && !table.Demanded(instance.OnDemand.Wish.Card.Model)
	}
	for _, spell := range s {
		if instance, _ := state.Instance(spell.Instance); idle(instance) {
			updated = append(updated, spell)
		}
	}
	for _, instance := range state.Instances {
		if _, timed := s.Since(instance.ID); !timed && idle(instance) {
			updated = append(updated, Spell{instance.ID, now})
		}
	}
	return updated
}

// Since returns when an instance became idle, and whether it is.
func (s Spells) Since(id wire.InstanceID) (mono.Time, bool) {
	if i := slices.IndexFunc(s, func(spell Spell) bool { return spell.Instance == id }); i >= 0 {
		return s[i].Since, true
	}
	return 0, false
}
