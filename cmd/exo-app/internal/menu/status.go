package menu

import (
	"slices"

	"exo/core"
	"exo/http/overview"
)

// A Status is what the icon shows.
type Status int

// The statuses, least urgent first.
const (
	Idle Status = iota
	Working
	Recovering
	NeedsAttention
)

func statusOf(s State) (status Status, headline string) {
	switch s.Phase {
	case Starting:
		return Working, "Starting the node…"
	case Reconnecting:
		return Recovering, "Waiting for the node…"
	case Unreachable:
		return NeedsAttention, "The node does not answer"
	case Stopped:
		return NeedsAttention, "The node is not running"
	case Quitting:
		return Working, "Stopping the node…"
	}
	size := " · " + overview.Count(len(s.View.Nodes), "node")
	switch {
	case slices.ContainsFunc(s.View.Warnings, isError):
		return NeedsAttention, "Needs attention" + size
	case slices.ContainsFunc(s.View.Incidents, isOutage):
		return Recovering, "Recovering" + size
	case slices.ContainsFunc(s.View.Instances, isBusy) || slices.ContainsFunc(s.View.Copies, isDownloading):
		return Working, "Working" + size
	}
	return Idle, "Idle" + size
}

func isError(w overview.Warning) bool { return w.Severity == overview.Broken }

// isOutage leaves out a node that is away, since a closed laptop may be so for days.
func isOutage(i overview.Incident) bool {
	return i.Kind == core.InstanceFailed && i.Outcome == core.StillOngoing
}

func isBusy(i overview.Instance) bool {
	return i.State != core.Ready || i.Running+i.Waiting > 0 || len(i.MovingTo) > 0
}

func isDownloading(c overview.Copy) bool { return c.State == overview.Downloading }
