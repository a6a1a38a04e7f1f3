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
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

const (
	unitName = "exo.service"
	label    = "exo.node"
	// toolTimeout allows for a node that is slow to stop.
	toolTimeout = time.Minute
)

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
	switch {
	case goos == "linux":
		return systemd(system)
	case goos != "darwin":
		return Manager{}, fmt.Errorf("exo knows no service manager on %s", goos)
	case system:
		return Manager{}, errors.New("--system is for Linux: on a Mac, exo runs as an agent of the user who is logged in")
	}
	home, err := os.UserHomeDir()
	domain, file := "gui/"+strconv.Itoa(os.Getuid()), filepath.Join(home, "Library/LaunchAgents", label+".plist")
	bootOut := step{command: []string{"launchctl", "bootout", domain + "/" + label}, optional: true}
	return Manager{
		File: file, describe: plist, stop: []step{bootOut},
		start: []step{bootOut, {command: []string{"launchctl", "enable", domain + "/" + label}}, {command: []string{"launchctl", "bootstrap", domain, file}, retry: true}},
		Hints: []string{"It starts when you log in. If macOS asks whether exo may use the local network, allow it."},
	}, err
}

// UnderLaunchd reports whether this process is the one that launchd started for the service.
func UnderLaunchd() bool { return startedByLaunchd(os.Getenv("XPC_SERVICE_NAME"), os.Getppid()) }

// startedByLaunchd looks at the parent too, since the node's own children inherit the job's name.
func startedByLaunchd(job string, parent int) bool { return job == label && parent == 1 }

func systemd(system bool) (Manager, error) {
	m := Manager{File: "/etc/systemd/system/" + unitName, describe: func(n Node) (string, error) { return unit(n, system) }}
	tool := []string{"systemctl"}
	m.Hints = []string{"It starts with the computer. To follow its log: journalctl -fu exo"}
	if !system {
		config, err := os.UserConfigDir()
		if err != nil {
			return m, err
		}
		m.File, tool = filepath.Join(config, "systemd/user", unitName), append(tool, "--user")
		m.Hints = []string{"To follow its log: journalctl --user -fu exo", "To have it run while you are logged out: loginctl enable-linger"}
	}
	do := func(args ...string) step { return step{command: slices.Concat(tool, args)} }
	m.start = []step{do("daemon-reload"), do("enable", unitName), do("restart", unitName)}
	m.stop, m.afterRemove = []step{do("disable", "--now", unitName)}, []step{do("daemon-reload")}
	return m, nil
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
	if err != nil {
		return needingRoot(err)
	}
	if err = run(ctx, m.start); err != nil && !existed {
		// Otherwise a half-installed service would start at the next login.
		_ = run(ctx, m.stop)
		_ = os.Remove(m.File)
	}
	return err
}

// Uninstall stops the service and removes its file.
func (m Manager) Uninstall(ctx context.Context) error {
	if err := run(ctx, m.stop); err != nil {
		return err
	}
	if err := os.Remove(m.File); err != nil {
		return needingRoot(err)
	}
	return run(ctx, m.afterRemove)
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
