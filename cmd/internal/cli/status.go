package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"exo/cmd/internal/screen"
	"exo/core"
	"exo/http/overview"
)

const (
	shownIncidents = 5
	// With more links than this, only the slowest are shown.
	shownLinks = 6
)

var (
	severityStyles = map[overview.Severity]screen.Style{overview.Broken: screen.Red, overview.Degraded: screen.Yellow, overview.Notice: screen.Cyan}
	stateStyles    = map[core.Condition]screen.Style{core.Ready: screen.Green, core.Starting: screen.Cyan, core.Waiting: screen.Yellow, core.Parked: screen.Red}
)

func statusCommand() *cobra.Command {
	return withCluster(&cobra.Command{
		Use: "status", Short: "Show the nodes, what runs where, and what is wrong", Args: cobra.NoArgs, SuggestFor: []string{"info", "nodes", "peers"},
		Long:              "Show the nodes, what runs where, and what is wrong.\n\nThe exit status is 4 if something that was asked for does not work, and 3 if no node answers.",
		Example:           "  exo status\n  exo status --url studio.local\n  exo status --json | jq -r '.warnings[].code'",
		ValidArgsFunction: cobra.NoFileCompletions,
	}, func(_ context.Context, c invocation, view overview.Cluster, _ []string) error {
		if !c.json {
			showStatus(c.out, view, c.node.URL)
		} else if err := c.out.JSON(view); err != nil {
			return err
		}
		if count(view, overview.Broken) > 0 {
			return errUnhealthy
		}
		return nil
	})
}

func count(view overview.Cluster, severity overview.Severity) (n int) {
	for _, w := range view.Warnings {
		if w.Severity == severity {
			n++
		}
	}
	return n
}

func showStatus(out *screen.Screen, view overview.Cluster, url string) {
	health := screen.Green.Of("Healthy")
	if n := count(view, overview.Broken); n > 0 {
		health = screen.Red.Of(overview.Count(n, "error"))
	} else if n := count(view, overview.Degraded); n > 0 {
		health = screen.Yellow.Of(overview.Count(n, "warning"))
	} else if view.Master == "" {
		health = screen.Yellow.Of("Choosing a master")
	}
	out.Line("%v: %s, %s. Dashboard: %s", health, overview.Count(len(view.Nodes), "node"), overview.Count(len(view.Instances), "instance"), url)
	table := func(header screen.Row, rows []screen.Row) {
		if len(rows) > 0 {
			out.Line("")
			out.Table(header, rows)
		}
	}
	table(screen.Row{"NODE", "DEVICE", "MEMORY USED", "LOAD", "DISK FREE", ""}, nodeRows(view))
	table(screen.Row{"LINK", "KIND", "LATENCY", "SPEED"}, linkRows(view))
	for _, i := range view.Instances {
		out.Line("")
		showInstance(out, view, i)
	}
	if len(view.Instances) == 0 {
		out.Line("\nNo model is loaded. \"exo models --fits\" lists some, and \"exo chat MODEL\" loads one.")
	}
	table(screen.Row{"DOWNLOAD", "NODE", "PROGRESS"}, downloadRows(view))
	for _, w := range view.Warnings {
		out.Line("")
		out.Hanging(severityStyles[w.Severity].Of(w.Severity), 9, w.Message)
		showFix(out, 9, w.Fix, w.Command)
	}
	table(screen.Row{"WHEN", "INCIDENT"}, incidentRows(view))
}

func showFix(out *screen.Screen, indent int, fix, command string) {
	if fix != "" {
		out.Hanging("", indent, fix)
	}
	if command != "" { // On one line, to be copied.
		out.Line("%s%v", strings.Repeat(" ", indent+2), screen.Bold.Of(command))
	}
}

func nodeRows(view overview.Cluster) (rows []screen.Row) {
	for _, n := range view.Nodes {
		var roles []string
		for role, has := range map[string]bool{"this": n.ID == view.Self, "master": n.ID == view.Master, "leaving": n.Leaving, "drained": n.Drained} {
			if has {
				roles = append(roles, role)
			}
		}
		slices.Sort(roles)
		memory := overview.Size(n.MemoryUsedBytes) + " of " + overview.Size(n.MemoryBytes)
		if n.VRAMBytes > 0 && n.VRAMBytes != n.MemoryBytes {
			memory += ", VRAM " + overview.Size(n.VRAMUsedBytes) + " of " + overview.Size(n.VRAMBytes)
		}
		rows = append(rows, screen.Row{
			screen.Bold.Of(n.Name), n.Devices(), memory,
			fmt.Sprintf("%.0f%%", n.Load*100), overview.Size(n.DiskFreeBytes), screen.Dim.Of(strings.Join(roles, ", ")),
		})
	}
	return rows
}

func linkRows(view overview.Cluster) (rows []screen.Row) {
	links := slices.Clone(view.Links)
	if len(links) > shownLinks {
		slices.SortStableFunc(links, func(a, b overview.Link) int { return cmp.Compare(b.LatencySeconds, a.LatencySeconds) })
	}
	for _, l := range links[:min(len(links), shownLinks)] {
		latency, rate := "-", "-"
		if l.BytesPerSecond > 0 {
			latency, rate = overview.Duration(seconds(l.LatencySeconds)), overview.Rate(l.BytesPerSecond)
		}
		if l.Via != "" {
			l.Kind += " by " + view.Name(l.Via)
		}
		rows = append(rows, screen.Row{view.Name(l.From) + " ↔ " + view.Name(l.To), l.Kind, latency, rate})
	}
	if more := len(links) - shownLinks; more > 0 {
		rows = append(rows, screen.Row{screen.Dim.Of(fmt.Sprintf("and %d quicker", more))})
	}
	return rows
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

func showInstance(out *screen.Screen, view overview.Cluster, i overview.Instance) {
	activity := i.Activity
	if i.Progress != nil {
		activity += fmt.Sprintf(" (%.0f%%)", *i.Progress*100)
	}
	out.Line("%v  %v, %s", screen.Bold.Of(i.Model), stateStyles[i.State].Of(i.State), activity)
	facts := []string{"id " + shortID(view, i.ID), i.Split()}
	if i.Engine == overview.Llama {
		facts = append(facts, i.Engine)
	}
	if i.ContextLimit > 0 {
		facts = append(facts, fmt.Sprintf("context of %d tokens", i.ContextLimit))
	}
	if cache := i.Cache(); cache != "" {
		facts = append(facts, cache)
	}
	if i.PredictedTokensPerSecond > 0 {
		facts = append(facts, speed(i.PredictedTokensPerSecond)+" predicted")
	}
	if i.Draft != "" {
		facts = append(facts, "draft "+overview.ShortName(i.Draft))
	}
	if i.ExpiresInSeconds != nil {
		facts = append(facts, "unloads in "+overview.Duration(seconds(float64(max(*i.ExpiresInSeconds, 1)))))
	} else if i.OnDemand {
		facts = append(facts, "on demand")
	}
	out.Hanging("", 2, screen.Dim.Of(strings.Join(facts, ", ")))
	showShards(out, view, i)
}

func showShards(out *screen.Screen, view overview.Cluster, i overview.Instance) {
	var rows []screen.Row
	for _, shard := range i.Shards {
		row := screen.Row{"", view.Name(shard.Node), i.Holds(shard)}
		if shard.Bytes > 0 {
			row = append(row, overview.Size(shard.Bytes))
		}
		if where := shard.Where(); where != "" {
			row = append(row, where)
		}
		if i.State == core.Starting {
			row = append(row, screen.Dim.Of(shard.Phase))
		}
		rows = append(rows, row)
	}
	out.Table(nil, rows)
}

func downloadRows(view overview.Cluster) (rows []screen.Row) {
	for _, held := range view.Copies {
		if held.State != overview.Downloading {
			continue
		}
		text := overview.Size(held.Bytes) + " of " + overview.Size(held.TotalBytes)
		if held.BytesPerSecond > 0 {
			text += fmt.Sprintf(" at %s, %s left", overview.Rate(held.BytesPerSecond), overview.Duration(seconds(held.SecondsLeft)))
		}
		rows = append(rows, screen.Row{overview.ShortName(held.Model), view.Name(held.Node), text})
	}
	return rows
}

func incidentRows(view overview.Cluster) (rows []screen.Row) {
	for _, i := range view.Incidents[:min(len(view.Incidents), shownIncidents)] {
		text, when := i.Summary, i.At.Local().Format("Jan 2 15:04")
		if time.Since(i.At) < 12*time.Hour {
			when = i.At.Local().Format(time.TimeOnly)
		}
		if i.Detail != "" {
			text += " (" + i.Detail + ")"
		}
		if i.Ending != "" {
			text += "; " + i.Ending
		}
		rows = append(rows, screen.Row{screen.Dim.Of(when), text})
	}
	return rows
}
