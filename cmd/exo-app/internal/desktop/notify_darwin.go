package desktop

import (
	"github.com/gen2brain/beeep"

	"exo/cmd/exo-app/internal/menu"
)

// notify names no icon, since macOS shows the bundle's.
func notify(notice menu.Notice) error { return beeep.Notify(notice.Title, notice.Body, "") }
