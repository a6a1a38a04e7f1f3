package overview

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"exo/core"
	"exo/core/cluster"
)

// A Warning is a root cause and its fix. Its symptoms get no warnings of their own.
type Warning struct {
	// Code is stable, for scripts.
	Code     string   `json:"code"`
	Severity Severity `json:"severity"`
	Message  string   `json:"message"`
	Fix      string   `json:"fix"`
	// Command, if there is one, is to be run in a shell as part of the fix.
	Command string `json:"command"`
}

// Severity is how much a Warning matters.
type Severity string

// The severities, most severe first.
const (
	Broken   Severity = "error"   // Something that was asked for does not work.
	Degraded Severity = "warning" // It works, but worse than it could.
	Notice   Severity = "notice"
)

var severities = []Severity{Broken, Degraded, Notice}

// lowDisk is too little for any but the smallest models.
const lowDisk = 2 << 30

func (c Cluster) warnings(facts Facts, members []core.NodeView) []Warning {
	all := slices.Concat(
		c.instanceWarnings(facts.View), c.instanceLinkWarnings(),
		c.fileWarnings(), c.cardWarnings(facts), c.damageWarnings(members), c.gpuWarnings(members), c.eventLogWarnings(members), c.peerWarnings(facts), c.linkWarnings(), c.nodeWarnings(), c.macWarnings(facts.View, members), c.accessWarnings(facts.View))
	slices.SortStableFunc(all, func(a, b Warning) int {
		return slices.Index(severities, a.Severity) - slices.Index(severities, b.Severity)
	})
	return append([]Warning{}, all...)
}

func (c Cluster) instanceWarnings(view core.View) (all []Warning) {
	for _, i := range c.Instances {
		name, unload := ShortName(i.Model), "exo unload "+ShellWord(string(i.ID))
		instance, _ := view.State.Instance(i.ID)
		switch {
		case instance.Reason == cluster.NoCapacity:
			all = append(all, Warning{
				Code: "no_room", Severity: Broken, Message: fmt.Sprintf("%s is not running: %s.", name, i.Activity),
				Fix: "Add a computer with \"exo invite\", or free some memory. It starts by itself once it fits. To give it up:", Command: unload,
			})
		case i.State == core.Parked:
			all = append(all, Warning{
				Code: "parked", Severity: Broken, Message: fmt.Sprintf("%s is parked: %s.", name, i.Activity),
				Fix: "The dashboard's timeline and that node's log have the runner's last output. Fix the cause, unload it and load it again.", Command: unload,
			})
		}
	}
	return all
}

func (c Cluster) fileWarnings() (all []Warning) {
	for _, held := range c.Copies {
		if held.State == Failed {
			all = append(all, Warning{
				Code: "download_failed", Severity: Broken,
				Message: fmt.Sprintf("%s could not download %s: %s.", c.Name(held.Node), ShortName(held.Model), held.Error),
				Fix:     "Fix the cause, and try again on that node. What has arrived is kept.", Command: "exo pull " + ShellWord(string(held.Model)),
			})
		}
	}
	for _, n := range c.Nodes {
		if len(n.Engines) > 0 && n.DiskBytes > 0 && n.DiskFreeBytes < lowDisk {
			all = append(all, Warning{
				Code: "low_disk", Severity: Degraded, Message: fmt.Sprintf("%s has only %s of disk left for models.", n.Name, Size(n.DiskFreeBytes)),
				Fix: `Delete a model with "exo rm", or add a directory to EXO_MODELS_DIRS.`,
			})
		}
	}
	return all
}

func (c Cluster) cardWarnings(facts Facts) (all []Warning) {
	for _, problem := range facts.SkippedCards {
		all = append(all, Warning{
			Code: "card_skipped", Severity: Degraded, Message: fmt.Sprintf("A custom card on %s has no effect: %s.", c.Name(c.Self), problem),
			Fix: "Correct the file or remove it. It is read again within seconds.",
		})
	}
	return all
}

func (c Cluster) damageWarnings(members []core.NodeView) (all []Warning) {
	for _, member := range members {
		for _, d := range member.Status.Inventory.Damage {
			w := Warning{
				Code: "damaged_file", Severity: Broken, Message: fmt.Sprintf("On %s, %s.", c.Name(member.Node), d),
				Fix: "Restore the file, or fetch it again on a node that can reach the hub:", Command: "exo pull " + ShellWord(string(d.Model)),
			}
			if slices.Contains(member.Status.Repairing, d.Model) {
				w.Severity, w.Fix, w.Command = Degraded, "The node is fetching it again. If this recurs, check its disk.", ""
			}
			all = append(all, w)
		}
	}
	return all
}

func (c Cluster) eventLogWarnings(members []core.NodeView) (all []Warning) {
	severity := Broken
	if slices.ContainsFunc(members, func(m core.NodeView) bool { return m.DiskError == "" }) {
		severity = Degraded // Another disk keeps the changes.
	}
	for _, member := range members {
		if member.DiskError != "" {
			all = append(all, Warning{
				Code: "log_unwritable", Severity: severity,
				Message: fmt.Sprintf("%s cannot write its event log, and would forget changes if it restarted: %s.", c.Name(member.Node), member.DiskError),
				Fix:     `Free some space on that disk, as with "exo rm", or repair it. The node then catches up by itself.`,
			})
		}
	}
	return all
}

// OtherSessions returns the connected nodes that follow another master.
func OtherSessions(view core.View) []PeerProblem {
	problems := []PeerProblem{}
	for _, node := range view.Nodes[1:] {
		if node.Master != "" && node.Master != view.Nodes[0].Master {
			problems = append(problems, PeerProblem{Node: node.Node, Reason: fmt.Sprintf(
				"it follows master %s, which has no two-way link with this node's master", view.NodeName(node.Master))})
		}
	}
	return problems
}

const firewallFix = "Let UDP through to each node's mesh port, 52414 by default. On a Mac, also allow exo under Privacy & Security, Local Network."

func (c Cluster) peerWarnings(facts Facts) (all []Warning) {
	for _, problem := range facts.Problems {
		w := Warning{Code: "peer_unreachable", Severity: Degraded, Fix: "Check that exo runs there. " + firewallFix}
		reason := problem.Reason
		// The reason for an incompatibility ends in its fix.
		if cause, remedy, found := strings.Cut(reason, ": "); problem.Incompatible {
			w.Code, w.Fix = "peer_incompatible", "The log of either node says more."
			if found && remedy != "" {
				reason, w.Fix = cause, strings.ToUpper(remedy[:1])+remedy[1:]+"."
			}
		}
		w.Message = fmt.Sprintf("The node at %s cannot join: %s.", cmp.Or(problem.Addr, problem.Node.Short()), reason)
		all = append(all, w)
	}
	if facts.View.Settled {
		for _, other := range OtherSessions(facts.View) {
			all = append(all, Warning{
				Code: "split_cluster", Severity: Degraded, Fix: firewallFix,
				Message: fmt.Sprintf("Node %s is not in this cluster: %s.", c.Name(other.Node), other.Reason),
			})
		}
	}
	return all
}

func (c Cluster) linkWarnings() (all []Warning) {
	for i, a := range c.Nodes {
		var unlinked []string
		for _, b := range c.Nodes[i+1:] {
			if _, linked := c.Link(a.ID, b.ID); !linked && !a.Leaving && !b.Leaving {
				unlinked = append(unlinked, b.Name)
			}
		}
		if len(unlinked) > 0 {
			all = append(all, Warning{
				Code: "missing_link", Severity: Degraded, Fix: firewallFix,
				Message: fmt.Sprintf("%s has no link to %s, so they cannot share a model.", a.Name, strings.Join(unlinked, ", ")),
			})
		}
	}
	for _, i := range c.Instances {
		for rank := 1; rank < len(i.Shards); rank++ {
			if l, _ := c.Link(i.Shards[rank-1].Node, i.Shards[rank].Node); l.Kind == string(cluster.WiFi) {
				all = append(all, Warning{
					Code: "split_over_wifi", Severity: Degraded,
					Message: fmt.Sprintf("Each token of %s crosses Wi-Fi, between %s and %s.", ShortName(i.Model), c.Name(l.From), c.Name(l.To)),
					Fix:     "Join them by Ethernet or Thunderbolt, and load the model again.",
				})
				break
			}
		}
	}
	return all
}

func (c Cluster) nodeWarnings() (all []Warning) {
	if !slices.ContainsFunc(c.Nodes, func(n Node) bool { return len(n.Engines) > 0 }) {
		all = append(all, Warning{
			Code: "no_workers", Severity: Broken, Message: "No node of this cluster holds shards, so no model can run.",
			Fix: "Start a node without --no-worker or --gpu-only.",
		})
	}
	if releases := differing(c.Nodes, func(n Node) string { return n.Release }); releases != "" {
		all = append(all, Warning{
			Code: "mixed_releases", Severity: Notice, Message: "The nodes run different releases of exo: " + releases + ".",
			Fix: "They speak the same protocol, but upgrade the older ones.",
		})
	}
	return all
}

// differing lists each distinct value with the first node that has it, or returns "" if all agree.
func differing(nodes []Node, value func(Node) string) string {
	var seen, listed []string
	for _, n := range nodes {
		if v := value(n); v != "" && !slices.Contains(seen, v) {
			seen, listed = append(seen, v), append(listed, v+" on "+n.Name)
		}
	}
	if len(seen) < 2 {
		return ""
	}
	return strings.Join(listed, ", ")
}
