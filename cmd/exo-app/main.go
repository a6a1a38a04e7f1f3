//go:build linux || cgo

// Exo-app shows an exo node in the macOS menu bar or the Linux tray. On macOS it needs cgo.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"

	"github.com/gofrs/flock"

	"exo/cmd/exo-app/internal/app"
	"exo/cmd/exo-app/internal/desktop"
	"exo/cmd/exo-app/internal/menu"
	"exo/cmd/internal/local"
	"exo/cmd/internal/service"
	"exo/cmd/internal/settings"
)

func main() {
	log.SetFlags(0)
	log.SetPrefix("exo-app: ")
	if len(os.Args) > 1 {
		log.Print(`it takes no arguments. Its node reads config.toml, and "exo --help" has the commands`)
		os.Exit(2)
	}
	if err := run(); err != nil {
		log.Print(err)
		desktop.Desktop{}.Notify(menu.NewNotice("exo did not start", err.Error())) // A launcher shows no output.
		os.Exit(1)
	}
}

func run() error {
	config, err := configure()
	if err != nil {
		return err
	}
	unlock, err := lockPIDFile(local.AppPIDFile(config.Settings.Paths))
	if err != nil {
		return err
	}
	defer unlock()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	t := newTray()
	config.Show = t.show
	return t.run(app.New(ctx, config))
}

func configure() (c app.Config, err error) {
	c.Desktop = desktop.Desktop{}
	if c.Settings, err = settings.FromEnvironment(); err != nil {
		return c, err
	}
	if c.Self, err = os.Executable(); err != nil {
		return c, err
	}
	if c.Exo, err = findExo(c.Self); err != nil {
		return c, err
	}
	for _, system := range []bool{false, true} {
		if manager, err := service.Find(runtime.GOOS, system); err == nil && manager.Installed() {
			c.HasService = true
		}
	}
	c.Login, err = service.FindLoginItem(runtime.GOOS)
	return c, err
}

// findExo prefers the exo that was installed with the app.
func findExo(self string) (string, error) {
	if target, err := filepath.EvalSymlinks(self); err == nil {
		self = target
	}
	for _, name := range []string{filepath.Join(filepath.Dir(self), "exo"), "exo"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("there is no exo in %s or on the PATH", filepath.Dir(self))
}

func lockPIDFile(path string) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(path)
	if locked, err := lock.TryLock(); err != nil {
		return nil, err
	} else if !locked {
		return nil, errors.New("the app is running already")
	}
	_ = os.WriteFile(path, []byte(strconv.Itoa(os.Getpid())+"\n"), 0o600) // On a full disk, the lock still holds.
	return func() { _ = lock.Unlock() }, nil
}
