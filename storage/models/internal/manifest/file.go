package manifest

import (
	"os"
	"path/filepath"
	"slices"

	"exo/storage/models/internal/layout"
)

// A File is one file of a model.
type File struct {
	Path string `json:"path"`
	Size int64  `json:"size"`
	// Hash is the SHA-256 of the content, or its SHA-1 as a Git blob, in hex. It is empty if unknown.
	Hash string `json:"hash"`
}

// Find returns the file with a path.
func Find(files []File, path string) (File, bool) {
	i := slices.IndexFunc(files, func(f File) bool { return f.Path == path })
	if i < 0 {
		return File{}, false
	}
	return files[i], true
}

// TotalSize adds up the files' sizes.
func TotalSize(files []File) (total int64) {
	for _, f := range files {
		total += f.Size
	}
	return total
}

// In returns the path of the file in a folder.
func (f File) In(dir string) string { return filepath.Join(dir, filepath.FromSlash(f.Path)) }

// SizeIn returns the size that the file has in a folder.
func (f File) SizeIn(dir string) (size int64, exists bool) {
	info, err := os.Stat(f.In(dir))
	if err != nil {
		return 0, false
	}
	return info.Size(), true
}

// EditedIn reports whether this is a settings file whose size in a folder differs from the listed one.
func (f File) EditedIn(dir string) (size int64, edited bool) {
	if !layout.Settings.Match(f.Path) {
		return 0, false
	}
	size, _ = f.SizeIn(dir)
	return size, size > 0 && size != f.Size
}

// WholeIn reports whether a folder has the file under its final name, at its size or edited.
func (f File) WholeIn(dir string) bool {
	size, exists := f.SizeIn(dir)
	_, edited := f.EditedIn(dir)
	return exists && size == f.Size || edited
}
