package core

import (
	"iter"
	"time"

	"exo/core/internal/chronicle"
)

// An Incident is a failure, or a change of members, that this node has seen.
type Incident = chronicle.Incident

// The kinds of Incident, and how one ends. Their values appear in the API.
const (
	InstanceFailed = chronicle.InstanceFailed
	InstanceMoved  = chronicle.InstanceMoved
	NodeLost       = chronicle.NodeLost
	NodeLeft       = chronicle.NodeLeft
	NodeJoined     = chronicle.NodeJoined
	NodeRemoved    = chronicle.NodeRemoved
	NodeRestarted  = chronicle.NodeRestarted
	MasterChanged  = chronicle.MasterChanged

	StillOngoing = chronicle.Ongoing
	Recovered    = chronicle.Recovered
	GivenUp      = chronicle.Parked
	Unloaded     = chronicle.Unloaded
)

// Incidents yields the latest incidents first, each with how long ago it began.
func (v View) Incidents() iter.Seq2[Incident, time.Duration] {
	return func(yield func(Incident, time.Duration) bool) {
		for _, incident := range v.incidents {
			if !yield(incident, v.now.Sub(incident.Began)) {
				return
			}
		}
	}
}
