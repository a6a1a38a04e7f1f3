package integrity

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

	"exo/storage/models/internal/manifest"
)

// A result is the outcome of reading a file. It holds for as long as the file's state stays the same.
type result struct {
	State string `json:"state"`
	// Damage is empty for a sound file.
	Damage string `json:"damage,omitempty"`
	// at is zero for a result of an earlier process.
	at time.Time
}

// StateOf changes with any write to a file. Unlike the other date, that of the last change of status
// cannot be set back.
func StateOf(f manifest.File, dir string) (state string, size int64, exists bool) {
	var stat unix.Stat_t
	if unix.Stat(f.In(dir), &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return "", 0, false
	}
	return fmt.Sprint(stat.Size, stat.Mtim.Nano(), stat.Ctim.Nano(), " ", f.Hash), stat.Size, true
}

// verdicts are kept outside the models' folders, which may be read-only or shared. They are a cache:
// losing one costs the reading of a file.
type hashCache struct {
	dir string // Empty keeps them in memory only.
	// changes counts the files that were found damaged, or sound after all.
	changes atomic.Int64

	mu      sync.Mutex
	folders map[string]map[string]result
}

func (v *hashCache) fileOf(folder string) string {
	return filepath.Join(v.dir, fmt.Sprintf("%.8x.json", sha256.Sum256([]byte(folder))))
}

// of needs the lock.
func (v *hashCache) of(folder string) map[string]result {
	if v.folders[folder] == nil {
		var saved map[string]result
		if v.dir != "" {
			data, _ := os.ReadFile(v.fileOf(folder))
			_ = json.Unmarshal(data, &saved)
		}
		v.folders[folder] = map[string]result{}
		maps.Copy(v.folders[folder], saved)
	}
	return v.folders[folder]
}

func (v *hashCache) get(folder, path string) result {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.of(folder)[path]
}

// set reports whether the result has turned.
func (v *hashCache) set(folder, path string, next result) (turned bool) {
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

func (v *hashCache) forget(folder string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if delete(v.folders, folder); v.dir != "" {
		_ = os.Remove(v.fileOf(folder))
	}
}
