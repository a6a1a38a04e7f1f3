// Package menu says what the app shows, as pure functions of the cluster's overview.
package menu

import (
	"slices"

	"exo/core/cluster"
	"exo/http/overview"
)

// A Phase is how the app stands with the node.
type Phase int

// The phases.
const (
	Starting Phase = iota
	Connected
	Reconnecting // The node has been away only briefly, as it is during a restart.
	Unreachable  // A node runs, but cannot be asked.
	Stopped
	Quitting
)

// A State is everything that the menu depends on.
type State struct {
	Phase Phase
	// Problem says why the phase is Unreachable or Stopped.
	Problem string
	// View counts only while the phase is Connected.
	View overview.Cluster
	// Invitation is the code that the app got, while it can be used.
	Invitation string
	// OwnsNode says that the app started the node, and will stop it.
	OwnsNode bool
	AtLogin  bool
}

// A Verb is what a click asks for.
type Verb int

// The verbs. An item with None is a label.
const (
	None Verb = iota
	OpenPage
	OpenLog
	CopyAddress
	CopyInvitation
	Invite
	Join
	Unload
	Drain
	Undrain
	StartNode
	ToggleLogin
	Uninstall
	Quit
)

// An Action is a verb with its object.
type Action struct {
	Verb Verb
	// Page is one of the dashboard's, or empty for its first.
	Page     string
	Instance cluster.InstanceID
}

// An Item is a row of the menu. The zero Item is a separator.
type Item struct {
	// Label is one line of plain text.
	Label    string
	Action   Action
	Checked  bool
	Children []Item
}

// A Menu is the icon and what opens from it.
type Menu struct {
	Status Status
	// Headline has no names in it, since some panels read a tooltip as markup.
	Headline string
	Items    []Item
}

// Of builds the menu.
func Of(s State) Menu {
	status, headline := statusOf(s)
	top := []Item{{Label: headline}}
	if s.Phase == Quitting {
		return Menu{status, headline, top}
	}
	quit := "Quit"
	if s.OwnsNode {
		quit = "Quit and stop the node"
	}
	last := []Item{
		item("Open the log", OpenLog),
		{Label: "Start at login", Action: Action{Verb: ToggleLogin}, Checked: s.AtLogin},
		item("Uninstall…", Uninstall),
		item(quit, Quit),
	}
	if s.Phase != Connected {
		return Menu{status, headline, separated(append(top, paragraph(s.Problem, Action{Verb: OpenLog})...), starter(s), last)}
	}
	return Menu{status, headline, separated(
		append(top, problems(s.View)...),
		[]Item{page("Open the dashboard", ""), page("Open a chat", "chat"), item("Copy the API address", CopyAddress)},
		slices.Concat(nodes(s.View), models(s.View), downloads(s.View), nearby(s.View), latestIncident(s.View)),
		membership(s),
		append([]Item{page("Settings", "settings")}, last...),
	)}
}

func starter(s State) []Item {
	if s.Phase != Stopped {
		return nil
	}
	return []Item{item("Start the node", StartNode)}
}

func membership(s State) []Item {
	invite, lend := item("Invite a computer", Invite), item("Stop lending this computer", Drain)
	if s.Invitation != "" {
		invite = item("Copy the invitation "+Line(s.Invitation), CopyInvitation)
	}
	if slices.ContainsFunc(s.View.Nodes, func(n overview.Node) bool { return n.ID == s.View.Self && n.Drained }) {
		lend = item("Lend this computer again", Undrain)
	}
	return []Item{invite, item("Join a cluster…", Join), lend}
}

func item(label string, verb Verb) Item { return Item{Label: label, Action: Action{Verb: verb}} }

func page(label, name string) Item {
	return Item{Label: label, Action: Action{Verb: OpenPage, Page: name}}
}

func separated(groups ...[]Item) (items []Item) {
	for _, group := range groups {
		if len(items) > 0 && len(group) > 0 {
			items = append(items, Item{})
		}
		items = append(items, group...)
	}
	return items
}

// SameShape reports whether two menus differ at most in their labels and ticks.
func SameShape(a, b []Item) bool {
	return slices.EqualFunc(a, b, func(a, b Item) bool {
		return a.Action == b.Action && (a.Label == "") == (b.Label == "") && SameShape(a.Children, b.Children)
	})
}
