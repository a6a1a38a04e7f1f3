//go:build linux || cgo

package main

import (
	"os/exec"
	"regexp"
	"testing"
)

// The tray needs cgo on macOS, and a server needs no desktop.
func TestExoImportsNothingOfTheApp(t *testing.T) {
	for _, goos := range []string{"linux", "darwin"} {
		list := exec.Command("go", "list", "-deps", "../exo")
		list.Env = append(list.Environ(), "GOOS="+goos, "CGO_ENABLED=0")
		packages, err := list.Output()
		if found := regexp.MustCompile(`.*(systray|godbus|zenity|beeep|clipboard|pkg/browser).*`).FindAll(packages, -1); err != nil || found != nil {
			t.Errorf("on %s, exo imports %s (%v)", goos, found, err)
		}
	}
}
