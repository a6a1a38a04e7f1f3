package overview

import (
	"cmp"
	"time"

	"exo/core"
	"exo/core/cluster"
)

// An Incident is a failure or a membership change, timed from when this node learnt of it.
type Incident struct {
	// Kind is instance_failed, instance_moved, node_lost, node_left, node_joined, node_removed, node_restarted or master_changed.
	Kind core.IncidentKind `json:"kind"`
	At   time.Time         `json:"at"`
	// Outcome is ongoing, recovered, parked or unloaded, or instant for a kind that does not last.
	Outcome core.Outcome `json:"outcome"`
	Seconds float64      `json:"seconds"`

	Node     cluster.NodeID     `json:"node"`
	Instance cluster.InstanceID `json:"instance"`
	Model    cluster.ModelID    `json:"model"`
	Cause    cluster.Cause      `json:"cause"`
	// Phase is the one that timed out, for the cause startup.
	Phase cluster.Phase `json:"phase,omitempty"`
	// Summary says what happened, Detail why, and Ending how it ended.
	Summary string `json:"summary"`
	Detail  string `json:"detail"`
	Ending  string `json:"ending"`
	// Evidence is the last lines that the runner wrote.
	Evidence []string `json:"evidence"`
}

var causes = map[cluster.Cause]string{
	cluster.CauseSetup:     "could not be set up on",
	cluster.CauseExit:      "lost its runner on",
	cluster.CauseRingAbort: "lost touch with a shard, as seen from",
	cluster.CauseFrozen:    "froze on",
	cluster.CauseStalled:   "stalled on",
	cluster.CauseStartup:   "did not finish starting on",
	cluster.CauseNodeLost:  "lost its shard with",
}

func (c Cluster) incidents(view core.View, now time.Time) []Incident {
	all := []Incident{}
	for seen, age := range view.Incidents() {
		if seen.Outcome == core.StillOngoing {
			seen.Took = age
		}
		incident := Incident{
			Kind: seen.Kind, At: now.Add(-age).Round(time.Millisecond), Outcome: seen.Outcome, Seconds: seen.Took.Seconds(),
			Node: seen.Node, Instance: seen.Instance, Model: seen.Model, Summary: summary(seen, view.NodeName(seen.Node)), Ending: ending(seen), Evidence: []string{},
		}
		if f := seen.Failure; f != nil {
			incident.Cause, incident.Phase, incident.Detail, incident.Evidence = f.Cause, f.Phase, c.withNames(f.Detail), append(incident.Evidence, f.Evidence...)
		}
		all = append(all, incident)
	}
	return all
}

func summary(i core.Incident, node string) string {
	switch i.Kind {
	case core.InstanceFailed:
		return ShortName(i.Model) + " " + cmp.Or(causes[i.Failure.Cause], "failed on") + " " + node
	case core.InstanceMoved:
		return ShortName(i.Model) + " has moved"
	case core.NodeLost:
		return node + " stopped answering"
	case core.NodeLeft:
		return node + " shut down"
	case core.NodeRemoved:
		return node + " was removed"
	case core.NodeRestarted:
		return node + " restarted"
	case core.MasterChanged:
		return node + " became master"
	}
	return node + " joined"
}

func ending(i core.Incident) string {
	took := Duration(i.Took)
	if i.Retries > 0 {
		took += " and " + Count(i.Retries, "further failure")
	}
	switch model := i.Instance != ""; {
	case i.Outcome == core.StillOngoing && model:
		return "down for " + took
	case i.Outcome == core.StillOngoing:
		return "away for " + took
	case i.Outcome == core.Recovered && model:
		return "recovered in " + took
	case i.Outcome == core.Recovered:
		return "back after " + took
	case i.Outcome == core.GivenUp:
		return "parked after " + took
	case i.Outcome == core.Unloaded:
		return "unloaded after " + took
	}
	return ""
}
