// Package service installs a node as a systemd or launchd service.
package service

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// toolTimeout outlasts the 90 s that systemd and launchd give a node to hand its shards over.
const toolTimeout = 2 * time.Minute

// root is where the system's files are. Tests move it.
var root = "/"

// A Node is what a service runs.
type Node struct {
	// Command is the program and its arguments, and Environment has NAME=VALUE pairs.
	Command, Environment []string
	// User owns a system service's process.
	User string
}

// A Manager is a user's or the system's service manager.
type Manager struct {
	// File is the unit file or plist.
	File string
	// Hints are printed after an installation.
	Hints       []string
	describe    func(Node) (string, error)
	start, stop []step
	afterRemove []step
	polkitRule  string
}

type step struct {
	command []string
	// An optional step may fail, as it does when there is nothing to do.
	optional bool
	// retry is for launchd, which rejects a service while its previous run is still ending.
	retry bool
}

// Find returns the service manager of an operating system: the user's, or the system's if system is set.
func Find(goos string, system bool) (Manager, error) {
	switch goos {
	case "linux":
		return systemd(system)
	case "darwin":
		return launchd(label, system)
	}
	return Manager{}, fmt.Errorf("exo knows no service manager on %s", goos)
}

// Describe returns the content of the service's file.
func (m Manager) Describe(node Node) (string, error) {
	for _, word := range slices.Concat(node.Command, node.Environment, []string{node.User}) {
		if strings.ContainsFunc(word, unicode.IsControl) || !utf8.ValidString(word) {
			return "", fmt.Errorf("%q has a character that a service's file cannot hold", word)
		}
	}
	return m.describe(node)
}

// Installed reports whether the service's file exists.
func (m Manager) Installed() bool {
	_, err := os.Lstat(m.File)
	return err == nil
}

// Install writes the service's file and starts it, in place of any earlier one.
func (m Manager) Install(ctx context.Context, node Node) error {
	text, err := m.Describe(node)
	if err != nil {
		return err
	}
	tool := m.start[0].command[0]
	if _, err := exec.LookPath(tool); err != nil {
		return fmt.Errorf(`this computer has no %s. Have its own service manager start "exo run"`, tool)
	}
	existed := m.Installed()
	if err = os.MkdirAll(filepath.Dir(m.File), 0o755); err == nil {
		err = os.WriteFile(m.File, []byte(text), 0o644)
	}
	if err == nil && m.polkitRule != "" {
		err = unlessMissing(os.WriteFile(m.polkitRule, []byte(sleepRule(node.User)), 0o644)) // There may be no polkit.
	}
	if err != nil {
		return needingRoot(err)
	}
	if err = run(ctx, m.start); err != nil && !existed {
		// Otherwise a half-installed service would start at the next login.
		_ = run(ctx, m.stop)
		_ = m.removeFiles()
	}
	return err
}

// Uninstall stops the service and removes its file.
func (m Manager) Uninstall(ctx context.Context) error {
	if err := run(ctx, m.stop); err != nil {
		return err
	}
	if err := m.removeFiles(); err != nil {
		return needingRoot(err)
	}
	return run(ctx, m.afterRemove)
}

func (m Manager) removeFiles() error {
	if err := os.Remove(m.File); err != nil || m.polkitRule == "" {
		return err
	}
	return unlessMissing(os.Remove(m.polkitRule))
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func needingRoot(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w; a system service needs sudo", err)
	}
	return err
}

func run(ctx context.Context, steps []step) error {
	for _, s := range steps {
		err := s.run(ctx)
		for tries := 1; err != nil && s.retry && tries < 8; tries++ {
			time.Sleep(time.Second)
			err = s.run(ctx)
		}
		if err != nil && !s.optional {
			return err
		}
	}
	return nil
}

func (s step) run(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, toolTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, s.command[0], s.command[1:]...)
	cmd.WaitDelay = time.Second
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s failed (%w): %s", strings.Join(s.command, " "), err, strings.TrimSpace(string(output)))
	}
	return nil
}
