package core

import (
	"iter"

	"exo/core/internal/reducer"
	"exo/core/wire"
)

// History yields the entries of the retained log, each with the state that it led to.
func (v View) History() iter.Seq2[wire.Entry, wire.State] {
	return func(yield func(wire.Entry, wire.State) bool) {
		state := v.Log.Snapshot
		for _, entry := range v.Log.Entries {
			if state = reducer.Apply(state, entry); !yield(entry, state) {
				return
			}
		}
	}
}
