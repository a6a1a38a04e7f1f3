package models

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"exo/core/wire"
)

// spareBytes is what a download leaves free, so that the node can still write its logs.
const spareBytes = 64 << 20

// A space is the size of a file system, in bytes.
type space struct{ total, available int64 }

// diskSpace measures the file system that dir is on, or would be on if it were created.
func diskSpace(dir string) (space, error) {
	var stat unix.Statfs_t
	err := unix.Statfs(dir, &stat)
	if parent := filepath.Dir(dir); errors.Is(err, fs.ErrNotExist) && parent != dir {
		return diskSpace(parent)
	}
	block := blockBytes(&stat)
	return space{total: int64(stat.Blocks * block), available: int64(stat.Bavail * block)}, err
}

// chooseRoot returns a writable root with room for the rest of some files: the one that has most of
// them already, and among equals the first.
func (s *Store) chooseRoot(id wire.ModelID, files []file) (root, error) {
	type candidate struct {
		root
		needs int64
	}
	var candidates []candidate
	for _, root := range s.roots {
		// A missing directory may be the mount point of a disk that is not plugged in.
		if _, exists := sizeOf(root.dir); !root.readOnly && (exists || root.dir == filepath.Clean(s.config.DefaultDir)) {
			candidates = append(candidates, candidate{root, totalSize(files) - bytesOnDisk(root.folderOf(id), files) + spareBytes})
		}
	}
	if len(candidates) == 0 {
		return root{}, fmt.Errorf("no models directory is writable for %s: name one in EXO_MODELS_DIRS", id)
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int { return cmp.Compare(a.needs, b.needs) })
	var shortfalls []string
	for _, c := range candidates {
		switch disk, err := s.diskSpace(c.dir); {
		case err != nil:
			shortfalls = append(shortfalls, fmt.Sprintf("%s: %v", c.dir, err))
		case disk.available < c.needs:
			shortfalls = append(shortfalls, fmt.Sprintf("%s needs %d MB and has %d MB free", c.dir, c.needs/1e6, disk.available/1e6))
		default:
			return c.root, nil
		}
	}
	return root{}, fmt.Errorf("no room for %s (%s): free some space, or add a disk to EXO_MODELS_DIRS", id, strings.Join(shortfalls, "; "))
}
