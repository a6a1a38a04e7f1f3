// Package local finds what runs with this EXO_HOME, by the files that it keeps locked.
package local

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"

	"exo/cmd/internal/client"
	"exo/cmd/internal/settings"
	"exo/cmd/internal/trust"
)

// Client returns a client for the running node, with the key on disk. It is nil if the node has published no
// address.
func Client(paths settings.Paths) (*client.Client, error) {
	url, err := ReadLocked(paths.AddressFile)
	if err != nil || url == "" {
		return nil, err
	}
	key, err := trust.LoadKey(paths.ClusterKey)
	if err != nil {
		return nil, err
	}
	return client.New(url, cmp.Or(key.API(), strings.TrimSpace(os.Getenv("EXO_API_KEY"))), true), nil
}

// ReadLocked returns the text of a file that a process holds, or "". It ignores a file left by a crash: another
// program may have the port by now, and must not get the key.
func ReadLocked(path string) (string, error) {
	lock := flock.New(path, flock.SetFlag(os.O_RDONLY))
	stale, err := lock.TryRLock()
	defer lock.Close()
	if stale || errors.Is(err, fs.ErrNotExist) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	data, err := os.ReadFile(path)
	return strings.TrimSpace(string(data)), err
}

// Running reports whether a process holds a PID file. A clean exit leaves the file empty.
func Running(pidFile string) bool {
	if info, err := os.Stat(pidFile); err != nil || info.Size() == 0 {
		return false
	}
	pid, _ := ReadLocked(pidFile)
	return pid != ""
}

// AppPIDFile is what exo-app holds while it runs.
func AppPIDFile(paths settings.Paths) string { return filepath.Join(paths.Cache, "exo-app.pid") }
