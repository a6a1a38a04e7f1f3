//go:build cgo

package main

import (
	"fyne.io/systray"

	"exo/cmd/exo-app/internal/app"
)

func literal(label string) string { return label }

func (t *tray) run(a *app.App) error {
	done := make(chan struct{})
	systray.Run(func() {
		go func() {
			for m := range t.next {
				t.draw(m, a.Do)
			}
		}()
		go func() {
			a.Run()
			close(done)
			systray.Quit()
		}()
	}, func() { // At logout, the process ends when this returns.
		a.Quit()
		<-done
	})
	return nil
}
