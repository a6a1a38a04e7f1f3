package cli

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/gofrs/flock"
)

// lockPIDFile keeps two nodes from sharing an identity and an event log. The kernel releases the lock when
// the process ends, so a file left by a crash does no harm.
func lockPIDFile(path string) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(path)
	if locked, err := lock.TryLock(); err != nil {
		return nil, fmt.Errorf("cannot lock %s: %w", path, err)
	} else if !locked {
		pid, _ := os.ReadFile(path)
		return nil, fmt.Errorf("a node is running already, as process %s. A second one on this computer needs "+
			"its own EXO_HOME, --api-port and --mesh-port", strings.TrimSpace(string(pid)))
	}
	unlock = func() {
		_ = os.Truncate(path, 0)
		_ = lock.Unlock()
	}
	err = os.WriteFile(path, []byte(strconv.Itoa(os.Getpid())+"\n"), 0o600)
	if errors.Is(err, syscall.ENOSPC) {
		err = os.Truncate(path, 1) // A sparse byte needs no disk space, and an empty file would mean that no node runs.
	}
	if err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}

const detachedVariable = "EXO_DETACHED"

func detached() bool { return os.Getenv(detachedVariable) != "" }

// detach starts this command again in a session of its own, since Go cannot fork.
func detach(logFile string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	daemon := exec.Command(self, os.Args[1:]...)
	daemon.Env = append(os.Environ(), detachedVariable+"=1")
	daemon.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := daemon.Start(); err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "exo runs on as process %d, and logs to %s\n", daemon.Process.Pid, logFile)
	return nil
}

// publishAddress writes the API's URL to a file for other commands. It is valid while the file is locked.
func publishAddress(path, url string) (unpublish func(), err error) {
	if err := os.WriteFile(path, []byte(url+"\n"), 0o600); err != nil {
		return nil, err
	}
	lock := flock.New(path)
	if err := lock.Lock(); err != nil {
		return nil, err
	}
	return func() {
		_ = os.Remove(path)
		_ = lock.Unlock()
	}, nil
}
