package core

import (
	"iter"
	"time"

	"exo/core/internal/incidentlog"
)

// An Incident is a failure, or a change of members, that this node has seen.
type Incident = incidentlog.Incident

// IncidentKind is what happened.
type IncidentKind = incidentlog.Kind

// Outcome is how an incident ended.
type Outcome = incidentlog.Outcome

// The kinds of Incident, and how one ends. Their values appear in the API.
const (
	InstanceFailed = incidentlog.InstanceFailed
	InstanceMoved  = incidentlog.InstanceMoved
	NodeLost       = incidentlog.NodeLost
	NodeLeft       = incidentlog.NodeLeft
	NodeJoined     = incidentlog.NodeJoined
	NodeRemoved    = incidentlog.NodeRemoved
	NodeRestarted  = incidentlog.NodeRestarted
	MasterChanged  = incidentlog.MasterChanged

	StillOngoing = incidentlog.Ongoing
	Recovered    = incidentlog.Recovered
	GivenUp      = incidentlog.Parked
	Unloaded     = incidentlog.Unloaded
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
