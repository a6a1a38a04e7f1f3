package menu

import (
	"fmt"
	"slices"

	"exo/core"
	"exo/http/overview"
)

// maxRows keeps a section short enough for a laptop's screen. The dashboard has the rest.
const maxRows = 6

func section(title, pageName string, rows []Item) []Item {
	if len(rows) == 0 {
		return nil
	}
	if len(rows) > maxRows {
		rows = append(rows[:maxRows-1:maxRows-1], page(fmt.Sprintf("and %d more", len(rows)-maxRows+1), pageName))
	}
	for i := range rows {
		rows[i].Label = "    " + rows[i].Label
	}
	return append([]Item{{Label: title}}, rows...)
}

// problems shows the worst warning, unless it is only a notice.
func problems(view overview.Cluster) []Item {
	if len(view.Warnings) == 0 || view.Warnings[0].Severity == overview.Notice {
		return nil
	}
	return paragraph(view.Warnings[0].Message, Action{Verb: OpenPage, Page: "cluster"})
}

func nodes(view overview.Cluster) []Item {
	var rows []Item
	for _, n := range view.Nodes {
		label := name(n.Name)
		if n.ID == view.Self {
			label += " (this computer)"
		}
		if n.MemoryBytes > 0 {
			label += fmt.Sprintf(" · %s of %s used", overview.Size(n.MemoryUsedBytes), overview.Size(n.MemoryBytes))
		}
		if n.Drained {
			label += " · not lent"
		}
		if n.ID == view.Self {
			rows = slices.Insert(rows, 0, page(label, "cluster"))
		} else {
			rows = append(rows, page(label, "cluster"))
		}
	}
	return section("Nodes", "cluster", rows)
}

func models(view overview.Cluster) []Item {
	var rows []Item
	for _, i := range view.Instances {
		rows = append(rows, Item{
			Label:    name(overview.ShortName(i.Model)) + " · " + condition(i),
			Children: []Item{{Label: Line(i.Activity + " · " + i.Split())}, {Label: "Unload", Action: Action{Verb: Unload, Instance: i.ID}}},
		})
	}
	if rows == nil {
		rows = []Item{page("Load a model", "models")}
	}
	return section("Models", "cluster", rows)
}

func condition(i overview.Instance) string {
	switch {
	case i.State == core.Ready && i.PredictedTokensPerSecond >= 10:
		return fmt.Sprintf("about %.0f tok/s", i.PredictedTokensPerSecond)
	case i.State == core.Ready && i.PredictedTokensPerSecond > 0:
		return fmt.Sprintf("about %.1f tok/s", i.PredictedTokensPerSecond)
	case i.Progress != nil:
		return fmt.Sprintf("%s, %d%%", i.State, int(100**i.Progress))
	}
	return string(i.State)
}

func downloads(view overview.Cluster) []Item {
	var rows []Item
	for _, c := range view.Copies {
		if !isDownloading(c) {
			continue
		}
		done := overview.Size(c.Bytes)
		if c.TotalBytes > 0 {
			done = fmt.Sprintf("%d%%", 100*c.Bytes/c.TotalBytes)
		}
		label := fmt.Sprintf("%s on %s · %s at %s", name(overview.ShortName(c.Model)), name(view.Name(c.Node)), done, overview.Rate(c.BytesPerSecond))
		rows = append(rows, page(label, "downloads"))
	}
	return section("Downloads", "downloads", rows)
}

func nearby(view overview.Cluster) []Item {
	var rows []Item
	for _, n := range view.Nearby {
		rows = append(rows, page(name(n.Name)+" · "+name(n.Addr), "access"))
	}
	return section("Nearby, not in this cluster", "access", rows)
}

func latestIncident(view overview.Cluster) []Item {
	i := slices.IndexFunc(view.Incidents, func(i overview.Incident) bool { return isNews(view, i) })
	if i < 0 {
		return nil
	}
	rows := []Item{page(Line(view.Incidents[i].Summary), "cluster")}
	if ending := view.Incidents[i].Ending; ending != "" {
		rows = append(rows, page(Line(ending), "cluster"))
	}
	return section("Latest incident", "cluster", rows)
}
