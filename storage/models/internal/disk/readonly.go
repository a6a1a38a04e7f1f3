package disk

import (
	"os"
	"path/filepath"
	"slices"

	"exo/core/cluster"
)

// writable reports whether exo may write or delete a model's folder in a root. It resolves symbolic links,
// which could give a read-only folder a second, writable name.
func (s *Store) writable(r root, id cluster.ModelID) bool {
	dir := r.folderOf(id)
	return !r.readOnly && !slices.ContainsFunc(s.roots, func(other root) bool {
		// A writable root may be nested in a read-only one, apart from that one's own models.
		return other.readOnly && (sameFile(r.dir, other.dir) || sameFile(dir, other.folderOf(id)) ||
			sameFile(filepath.Dir(resolved(dir)), other.dir) || (within(dir, other.dir) && !within(r.dir, other.dir)))
	})
}

// within reports whether a path leads to dir or to somewhere under it.
func within(path, dir string) bool {
	for path = resolved(path); !sameFile(path, dir); path = filepath.Dir(path) {
		if path == filepath.Dir(path) {
			return false
		}
	}
	return true
}

// resolved follows the links in as much of a path as exists.
func resolved(path string) string {
	target, err := filepath.EvalSymlinks(path)
	if parent := filepath.Dir(path); err != nil && parent != path {
		return filepath.Join(resolved(parent), filepath.Base(path))
	}
	return target
}

func sameFile(a, b string) bool {
	first, err := os.Stat(a)
	if err != nil {
		return false
	}
	second, err := os.Stat(b)
	return err == nil && os.SameFile(first, second)
}
