package disk

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"exo/core/cluster"
	"exo/storage/models/internal/manifest"
)

// headroomBytes is what a download leaves free, so that the node can still write its logs.
const headroomBytes = 64 << 20

// A Space is the size of a file system, in bytes.
type Space struct{ Total, Available int64 }

// diskSpace measures the file system that dir is on, or would be on if it were created.
func diskSpace(dir string) (Space, error) {
	var stat unix.Statfs_t
	err := unix.Statfs(dir, &stat)
	if parent := filepath.Dir(dir); errors.Is(err, fs.ErrNotExist) && parent != dir {
		return diskSpace(parent)
	}
	block := blockBytes(&stat)
	return Space{Total: int64(stat.Blocks * block), Available: int64(stat.Bavail * block)}, err
}

// chooseRoot returns a writable root with space for the rest of some files: the one that has most of them
// already, and among equals the first.
func (s *Store) chooseRoot(id cluster.ModelID, files []manifest.File) (root, error) {
	type candidate struct {
		root
		needs int64
	}
	var candidates []candidate
	var reasons []string
	for _, root := range s.roots {
		// A missing directory may be the mount point of a disk that is not plugged in.
		_, missing := os.Stat(root.dir)
		if !s.writable(root, id) || (missing != nil && root.dir != filepath.Clean(s.defaultDir)) {
			continue
		}
		dir := root.folderOf(id)
		if !manifest.Exists(dir) {
			// Never overwrite it: it may be the only copy of a user's fine-tune.
			switch found := s.inspect(root, id); {
			case found.problem == nil:
				reasons = append(reasons, dir+" holds other weights, which exo did not download and will not replace: rename it")
				continue
			case found.complete:
				reasons = append(reasons, found.damage[0].String()+", in a folder that exo did not download and will not replace: restore the file, or rename the folder")
				continue
			}
		}
		candidates = append(candidates, candidate{root, s.bytesNeeded(dir, files)})
	}
	if len(candidates) == 0 && len(reasons) > 0 {
		return root{}, errors.New(strings.Join(reasons, "; "))
	} else if len(candidates) == 0 {
		return root{}, fmt.Errorf("no models directory is writable for %s: name one in EXO_MODELS_DIRS", id)
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int { return cmp.Compare(a.needs, b.needs) })
	for _, c := range candidates {
		err := s.checkSpace(c.root, c.needs)
		if err == nil {
			return c.root, nil
		}
		reasons = append(reasons, err.Error())
	}
	return root{}, noSpace(id, reasons...)
}

func (s *Store) bytesNeeded(dir string, files []manifest.File) int64 {
	return manifest.TotalSize(files) - s.bytesPresent(dir, files) + headroomBytes
}

func (s *Store) checkSpace(r root, needs int64) error {
	disk, err := s.Space(r.dir)
	if err != nil {
		return fmt.Errorf("%s: %w", r.dir, err)
	} else if disk.Available < needs {
		return fmt.Errorf("%s needs %d MB and has %d MB free", r.dir, needs/1e6, disk.Available/1e6)
	}
	return nil
}

func noSpace(id cluster.ModelID, reasons ...string) error {
	return fmt.Errorf("no room for %s (%s): free some space, or add a disk to EXO_MODELS_DIRS", id, strings.Join(reasons, "; "))
}
