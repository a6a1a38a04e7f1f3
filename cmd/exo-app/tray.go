//go:build linux || cgo

package main

import (
	"fyne.io/systray"

	"exo/cmd/exo-app/internal/icon"
	"exo/cmd/exo-app/internal/menu"
)

// A tray draws menus on a goroutine of its own, since macOS makes each change wait for the main thread.
type tray struct {
	next  chan menu.Menu
	shown menu.Menu
	rows  []row
}

// A row is the library's side of an item. A separator has none.
type row struct {
	*systray.MenuItem
	children []row
}

func newTray() *tray { return &tray{next: make(chan menu.Menu, 1)} }

// show replaces a menu that has yet to be drawn. Calls must not overlap.
func (t *tray) show(m menu.Menu) {
	select {
	case <-t.next:
	default:
	}
	t.next <- m
}

// draw changes as little as it can, so that an open menu stays still. A row never gets another action, so a
// late click cannot unload the wrong model.
func (t *tray) draw(m menu.Menu, do func(menu.Action)) {
	if t.rows == nil || m.Status != t.shown.Status {
		systray.SetTemplateIcon(icon.PNG(m.Status))
	}
	if m.Headline != t.shown.Headline {
		systray.SetTooltip("exo: " + m.Headline)
	}
	if menu.SameShape(m.Items, t.shown.Items) {
		relabel(t.rows, t.shown.Items, m.Items)
	} else {
		systray.ResetMenu()
		t.rows = add(nil, m.Items, do)
	}
	t.shown = m
}

func add(parent *systray.MenuItem, items []menu.Item, do func(menu.Action)) []row {
	rows := make([]row, len(items))
	for i, item := range items {
		var added *systray.MenuItem
		switch label := literal(item.Label); {
		case label == "":
			systray.AddSeparator()
			continue
		case parent != nil:
			added = parent.AddSubMenuItem(label, "")
		case item.Action.Verb == menu.ToggleLogin:
			added = systray.AddMenuItemCheckbox(label, "", item.Checked)
		default:
			added = systray.AddMenuItem(label, "")
		}
		if item.Action.Verb != menu.None {
			go func() {
				for range added.ClickedCh { // Removing the row closes it.
					go do(item.Action)
				}
			}()
		} else if len(item.Children) == 0 {
			added.Disable()
		}
		rows[i] = row{added, add(added, item.Children, do)}
	}
	return rows
}

func relabel(rows []row, before, after []menu.Item) {
	for i, item := range after {
		if item.Label != before[i].Label {
			rows[i].SetTitle(literal(item.Label))
		}
		if item.Checked && !before[i].Checked {
			rows[i].Check()
		} else if !item.Checked && before[i].Checked {
			rows[i].Uncheck()
		}
		relabel(rows[i].children, before[i].Children, item.Children)
	}
}
