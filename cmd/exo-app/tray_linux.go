package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"fyne.io/systray"
	"github.com/godbus/dbus/v5"

	"exo/cmd/exo-app/internal/app"
	"exo/cmd/exo-app/internal/menu"
)

// panelGrace allows for a panel that starts after the app, as at login.
const panelGrace = 15 * time.Second

// literal keeps an underscore from marking a menu's access key.
func literal(label string) string { return strings.ReplaceAll(label, "_", "__") }

func (t *tray) run(a *app.App) error {
	bus, err := dbus.SessionBus() // The library shares it, but only logs that there is none.
	if err != nil {
		return fmt.Errorf("cannot reach the desktop's D-Bus session: %w", err)
	}
	context.AfterFunc(bus.Context(), a.Quit) // The user has logged out.
	systray.SetTitle("exo")
	// Unlike Run, this returns only once the item is exported. A change made before then can be lost.
	start, end := systray.RunWithExternalLoop(nil, nil)
	start()
	defer end()
	go func() {
		for m := range t.next {
			if bus.Connected() { // Otherwise the library panics.
				t.draw(m, a.Do)
			}
		}
	}()
	defer time.AfterFunc(panelGrace, func() { warnIfHidden(bus, a.Desktop) }).Stop()
	a.Run()
	return nil
}

func warnIfHidden(bus *dbus.Conn, desktop app.Desktop) {
	var hasTray bool
	err := bus.BusObject().Call("org.freedesktop.DBus.NameHasOwner", 0, "org.kde.StatusNotifierWatcher").Store(&hasTray)
	if err == nil && !hasTray {
		desktop.Notify(menu.Notice{Title: "exo is running, but this desktop has no tray", Body: "GNOME gets one from the AppIndicator extension."})
	}
}
