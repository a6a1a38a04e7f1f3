package desktop

import (
	"context"
	"slices"
	"strings"
	"time"

	notifications "github.com/esiqveland/notify"
	"github.com/godbus/dbus/v5"

	"exo/cmd/exo-app/internal/icon"
	"exo/cmd/exo-app/internal/menu"
)

const notifyTimeout = 10 * time.Second

var markupEscapes = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// notify has a connection of its own. On the shared one, the signal that a notification has closed would end the
// tray library's watch for a new panel.
func notify(notice menu.Notice) error {
	ctx, cancel := context.WithTimeout(context.Background(), notifyTimeout)
	defer cancel()
	bus, err := dbus.ConnectSessionBus(dbus.WithContext(ctx))
	if err != nil {
		return err
	}
	defer bus.Close()
	capabilities, err := notifications.GetCapabilities(bus)
	if err != nil {
		return err
	}
	n := notifications.Notification{AppName: "exo", Summary: notice.Title, Body: notice.Body, ExpireTimeout: notifications.ExpireTimeoutSetByNotificationServer}
	if slices.Contains(capabilities, "body-markup") { // A summary is always plain.
		n.Body = markupEscapes.Replace(n.Body)
	}
	n.AddHint(notifications.HintImageDataRGBA(icon.Draw(menu.Idle)))
	_, err = notifications.SendNotification(bus, n)
	return err
}
