package cli

import (
	"errors"
	"io/fs"
	"os"
	"strings"

	"github.com/gofrs/flock"
)

// publishAddress tells other commands where the node's API is, for as long as the file is locked.
func publishAddress(path, url string) (withdraw func(), err error) {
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

// runningNode returns the URL of the API of the node that has this home, or nothing. A file that a
// crash has left counts for nothing: its port may be another program's, which must not get the key.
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

// nodeHolds reports whether a node has locked its PID file. That is empty after a clean exit.
func nodeHolds(pidFile string) bool {
	if info, err := os.Stat(pidFile); err != nil || info.Size() == 0 {
		return false
	}
	pid, _ := runningNode(pidFile)
	return pid != ""
}
