package disk

import (
	"errors"
	"io/fs"
	"iter"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"exo/storage/models/internal/layout"
	"exo/storage/models/internal/manifest"
)

// downloads yields the writable folders that have a manifest. A link to one is a user's doing.
func (s *Store) downloads() iter.Seq2[string, manifest.Manifest] {
	return func(yield func(string, manifest.Manifest) bool) {
		for _, r := range s.roots {
			entries, _ := os.ReadDir(r.dir) // A root may be on a disk that is not plugged in.
			for _, entry := range entries {
				id, ok := r.idOfFolder(entry.Name())
				if !ok || !entry.IsDir() || !s.writable(r, id) {
					continue
				}
				if m, err := manifest.Read(r.folderOf(id)); err == nil && !yield(r.folderOf(id), m) {
					return
				}
			}
		}
	}
}

// Downloaded counts the models that exo has downloaded, in whole or in part.
func (s *Store) Downloaded() (count int, bytes int64) {
	for dir, m := range s.downloads() {
		count, bytes = count+1, bytes+s.bytesPresent(dir, m.Files)
	}
	return count, bytes
}

// DeleteDownloads removes the files that exo has downloaded, and its links to users' models. Unlike Delete, it
// leaves every other file, even in a model's folder.
func (s *Store) DeleteDownloads() (err error) {
	for dir, m := range s.downloads() {
		err = errors.Join(err, removeListed(dir, m))
		s.checker.Forget(dir)
	}
	if slices.ContainsFunc(s.roots, func(r root) bool { return r.readOnly && sameFile(r.dir, s.defaultDir) }) {
		return err
	}
	links := filepath.Join(s.defaultDir, linksDir)
	entries, _ := os.ReadDir(links) // There may be none.
	for _, entry := range entries {
		if entry.Type() == fs.ModeSymlink {
			err = errors.Join(err, os.Remove(filepath.Join(links, entry.Name())))
		}
	}
	_ = syscall.Rmdir(links) // Only if it is empty.
	return err
}

// removeListed follows no link. It removes the manifest last, so that it can be run again after a failure.
func removeListed(dir string, m manifest.Manifest) error {
	listed := map[string]bool{lockFile: true}
	for _, f := range slices.Concat(m.Files, m.LocalParts()) {
		listed[f.Path] = true
	}
	var emptied []string
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		whole := strings.TrimSuffix(strings.TrimSuffix(name, layout.GapsSuffix), layout.PartialSuffix)
		if err != nil || entry.IsDir() || !listed[whole] {
			return err
		}
		emptied = append(emptied, path.Dir(name))
		return os.Remove(filepath.Join(dir, name))
	})
	for _, name := range []string{manifest.HeadersDir, manifest.PiecesDir, manifest.Name} {
		if err == nil {
			err = os.RemoveAll(filepath.Join(dir, name))
		}
	}
	for _, name := range append(emptied, ".") {
		_ = os.Remove(filepath.Join(dir, name)) // Only if it is empty.
	}
	return err
}
