package desktop

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/godbus/dbus/v5"

	"exo/chaos/internal/proc"
	"exo/chaos/internal/rig"
)

const item, dbusmenu = "org.kde.StatusNotifierItem", "com.canonical.dbusmenu"

// An App is an exo-app, used as a panel uses it.
type App struct {
	*proc.Process
	d *Desktop
}

// A row is an item of a menu, as the dbusmenu protocol has it.
type row struct {
	ID         int32
	Properties map[string]dbus.Variant
	Children   []dbus.Variant
}

func (r row) label() string {
	label, _ := r.Properties["label"].Value().(string)
	if r.Properties["toggle-state"].Value() == int32(1) {
		label += " ✓"
	}
	return strings.TrimSpace(label)
}

// StartApp starts the app on a node's computer.
func (d *Desktop) StartApp(n *rig.Node) *App {
	d.t.Helper()
	return &App{d.startWith(n.Spawn, n.AppCommand()), d}
}

func (a *App) object(path dbus.ObjectPath) dbus.BusObject {
	return a.d.bus.Object(fmt.Sprintf("%s-%d-1", item, a.Pid()), path)
}

// rows lists the menu with its submenus. It is empty until the app has exported one.
func (a *App) rows() []row {
	var revision uint32
	var root row
	if a.object("/StatusNotifierItem/menu").Call(dbusmenu+".GetLayout", 0, int32(0), int32(-1), []string{}).Store(&revision, &root) != nil {
		return nil
	}
	return a.flatten(root)[1:]
}

func (a *App) flatten(parent row) []row {
	rows := []row{parent}
	for _, child := range parent.Children {
		var r row
		rig.Check(a.d.t, child.Store(&r))
		rows = append(rows, a.flatten(r)...)
	}
	return rows
}

func (a *App) find(pattern string) (found row) {
	a.d.t.Helper()
	expression := regexp.MustCompile(pattern)
	var rows []row
	defer func() {
		if found.ID == 0 {
			a.d.t.Logf("the menu is %v", rows)
		}
	}()
	a.d.cluster.Await("the menu to show "+pattern, func() bool {
		if a.Exited() {
			a.d.t.Fatalf("the app has exited")
		}
		rows = a.rows()
		// The last row comes last when the menu is built again.
		whole := len(rows) > 0 && strings.HasPrefix(rows[len(rows)-1].label(), "Quit")
		if i := slices.IndexFunc(rows, func(r row) bool { return expression.MatchString(r.label()) }); i >= 0 && whole {
			found = rows[i]
		}
		return found.ID != 0
	})
	return found
}

// See waits for a label that matches a pattern, and returns it. A tick follows the label.
func (a *App) See(pattern string) string {
	a.d.t.Helper()
	return a.find(pattern).label()
}

// Click waits for a row, and clicks it. It clicks again if the menu was built anew just before.
func (a *App) Click(pattern string) {
	a.d.t.Helper()
	clicked := a.find(pattern)
	call := a.object("/StatusNotifierItem/menu").Call(dbusmenu+".Event", 0, clicked.ID, "clicked", dbus.MakeVariant(""), uint32(0))
	if call.Err == nil && strings.Contains(a.Output(), fmt.Sprintf("no menu item with ID %d\n", clicked.ID)) {
		a.Click(pattern)
	}
}

// Icon returns the pixels of the app's icon.
func (a *App) Icon() string {
	a.d.t.Helper()
	var pixmaps []struct {
		Width, Height int32
		ARGB          []byte
	}
	rig.Check(a.d.t, a.object("/StatusNotifierItem").StoreProperty(item+".IconPixmap", &pixmaps))
	return string(pixmaps[0].ARGB)
}

// AwaitExit returns the app's exit status.
func (a *App) AwaitExit() int {
	a.d.t.Helper()
	a.d.cluster.Await("the app to exit", a.Exited)
	return a.ExitCode()
}
