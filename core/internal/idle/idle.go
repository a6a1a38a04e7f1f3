// Package idle times how long on-demand instances have gone without a request.
//
// Every node keeps its own timers, from the load requests in its peers' statuses. So using a model writes
// nothing to the log, any node can say when one expires, and a new master restarts no timer.
package idle

import (
	"slices"

	"exo/core/cluster"
	"exo/core/internal/peers"
	"exo/core/mono"
)

// A Period is the time since an instance's last request ended.
type Period struct {
	Instance cluster.InstanceID
	Since    mono.Time
}

// Periods are those of the idle instances, the longest first. A value is immutable.
type Periods []Period

// Update returns the current idle periods.
func (s Periods) Update(now mono.Time, state cluster.State, table *peers.Table) (updated Periods) {
	idle := func(instance cluster.Instance) bool {
		return instance.OnDemand != nil && instance.Assignment != nil && !table.Requested(instance.OnDemand.Spec.Card.Model)
	}
	for _, period := range s {
		if instance, _ := state.Instance(period.Instance); idle(instance) {
			updated = append(updated, period)
		}
	}
	for _, instance := range state.Instances {
		if _, timed := s.Since(instance.ID); !timed && idle(instance) {
			updated = append(updated, Period{instance.ID, now})
		}
	}
	return updated
}

// Since returns when an instance became idle, and whether it is.
func (s Periods) Since(id cluster.InstanceID) (mono.Time, bool) {
	if i := slices.IndexFunc(s, func(period Period) bool { return period.Instance == id }); i >= 0 {
		return s[i].Since, true
	}
	return 0, false
}
