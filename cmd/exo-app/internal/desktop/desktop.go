// Package desktop reaches the user's browser, clipboard, dialogs and notifications.
package desktop

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/atotto/clipboard"
	"github.com/ncruces/zenity"
	"github.com/pkg/browser"

	"exo/cmd/exo-app/internal/menu"
	"exo/cmd/internal/screen"
)

// A Desktop is the user's session. Its dialogs return [context.Canceled] if they are dismissed.
type Desktop struct{}

// Open shows a URL in its usual program. It may not return until that exits.
func (Desktop) Open(url string) error { return browser.OpenURL(url) }

// Copy puts text on the clipboard.
func (Desktop) Copy(text string) error { return clipboard.WriteAll(text) }

// Notify raises a notification, or logs why it cannot.
func (Desktop) Notify(notice menu.Notice) {
	if err := notify(notice); err != nil {
		log.Printf("cannot show %q: %v", notice.Title, err)
	}
}

// Tell shows a message until it is closed.
func (Desktop) Tell(ctx context.Context, title, text string) error {
	return dialogError(zenity.Info(screen.Clean(text), options(ctx, title)...))
}

// Ask returns a line that the user types.
func (Desktop) Ask(ctx context.Context, title, prompt string) (string, error) {
	answer, err := zenity.Entry(prompt, options(ctx, title)...)
	return answer, dialogError(err)
}

// Choose returns the label of the button that the user presses: first, or second unless that is empty.
func (Desktop) Choose(ctx context.Context, title, text, first, second string) (string, error) {
	all := append(options(ctx, title), zenity.OKLabel(first), zenity.CancelLabel("Cancel"), zenity.DefaultCancel())
	if second != "" {
		all = append(all, zenity.ExtraButton(second))
	}
	err := zenity.Question(screen.Clean(text), all...)
	if errors.Is(err, zenity.ErrExtraButton) {
		return second, nil
	}
	return first, dialogError(err)
}

func options(ctx context.Context, title string) []zenity.Option {
	return []zenity.Option{zenity.Context(ctx), zenity.Title(title), zenity.Width(480)}
}

func dialogError(err error) error {
	switch {
	case errors.Is(err, zenity.ErrCanceled):
		return context.Canceled
	case err != nil && !zenity.IsAvailable():
		return fmt.Errorf("dialogs need the package zenity: %w", err)
	}
	return err
}
