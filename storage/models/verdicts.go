package models

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// A verdict is the outcome of reading a file. It holds for as long as the file's state stays the same.
type verdict struct {
	State string `json:"state"`
	// Damage is empty for a sound file.
	Damage string `json:"damage,omitempty"`
	// at is zero for a verdict of an earlier process.
	at time.Time
}

// stateOf changes with any write to a file. Unlike the other date, that of the last change of status
// cannot be set back.
func stateOf(f file, dir string) (state string, size int64, exists bool) {
	var stat unix.Stat_t
	if unix.Stat(f.in(dir), &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return "", 0, false
	}
	return fmt.Sprint(stat.Size, stat.Mtim.Nano(), stat.Ctim.Nano(), " ", f.Hash), stat.Size, true
}

// verdicts are kept outside the models' folders, which may be read-only or shared. They are a cache:
// losing one costs the reading of a file.
type verdicts struct {
	dir string // Empty keeps them in memory only.
	// changes counts the files that were found damaged, or sound after all.
	changes atomic.Int64

	mu      sync.Mutex
	folders map[string]map[string]verdict
}

func (v *verdicts) fileOf(folder string) string {
	return filepath.Join(v.dir, fmt.Sprintf("%.8x.json", sha256.Sum256([]byte(folder))))
}

// of needs the lock.
func (v *verdicts) of(folder string) map[string]verdict {
	if v.folders[folder] == nil {
		var saved map[string]verdict
		if v.dir != "" {
			data, _ := os.ReadFile(v.fileOf(folder))
			_ = json.Unmarshal(data, &saved)
		}
		v.folders[folder] = map[string]verdict{}
		maps.Copy(v.folders[folder], saved)
	}
	return v.folders[folder]
}

func (v *verdicts) get(folder, path string) verdict {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.of(folder)[path]
}

// set reports whether the verdict has turned.
func (v *verdicts) set(folder, path string, next verdict) (turned bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	all := v.of(folder)
	last := all[path]
	all[path] = next
	if turned = last.Damage != next.Damage; turned {
		v.changes.Add(1)
	}
	if v.dir != "" && (turned || last.State != next.State) && os.MkdirAll(v.dir, 0o755) == nil {
		data, _ := json.Marshal(all)
		_ = os.WriteFile(v.fileOf(folder), data, 0o644)
	}
	return turned
}

func (v *verdicts) forget(folder string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if delete(v.folders, folder); v.dir != "" {
		_ = os.Remove(v.fileOf(folder))
	}
}
