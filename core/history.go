package core

import (
	"iter"

	"exo/core/cluster"
	"exo/core/internal/reducer"
)

// History yields the entries of the retained log, each with the state that it led to.
func (v View) History() iter.Seq2[cluster.Entry, cluster.State] {
	return func(yield func(cluster.Entry, cluster.State) bool) {
		state := v.Log.Snapshot
		for _, entry := range v.Log.Entries {
			if state = reducer.Apply(state, entry); !yield(entry, state) {
				return
			}
		}
	}
}
