package cli

import (
	"errors"
	"io/fs"
	"os"
	"strings"

	"github.com/gofrs/flock"
)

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

// runningNode returns the API URL of the node that uses this EXO_HOME, or "". It ignores a file left by a
// crash: another program may have the port by now, and must not get the key.
func runningNode(path string) (url string, err error) {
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

// pidFileLocked reports whether a running node holds the PID file. A clean exit leaves the file empty.
func pidFileLocked(pidFile string) bool {
	if info, err := os.Stat(pidFile); err != nil || info.Size() == 0 {
		return false
	}
	pid, _ := runningNode(pidFile)
	return pid != ""
}
