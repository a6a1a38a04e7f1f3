package models

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"

	"exo/core/cluster"
)

const (
	manifestFile   = ".exo-manifest.json"
	manifestFormat = 1
)

// A manifest says what a folder holds when its download is finished. It is written before any
// file is, and under it a file that has its final name has been checked against its hash.
type manifest struct {
	Format   int    `json:"format"`
	Revision string `json:"revision"`
	// Stamp is that of the whole model, if it was copied from a node that had it.
	Stamp string `json:"stamp,omitempty"`
	Files []file `json:"files"`
}

// errNewerManifest keeps this release's hands off a folder that a later one manages.
var errNewerManifest = errors.New("a newer exo downloaded it: upgrade exo, or delete the folder")

func readManifest(dir string) (manifest, error) {
	data, err := os.ReadFile(filepath.Join(dir, manifestFile))
	if err != nil {
		return manifest{}, err
	}
	var m manifest
	err = json.Unmarshal(data, &m) // Fills in Format even if another field has changed its type.
	switch {
	case m.Format > manifestFormat:
		return manifest{}, errNewerManifest
	case err != nil || slices.ContainsFunc(m.Files, func(f file) bool { return !needed(f.Path) }):
		return manifest{}, fmt.Errorf("its %s is damaged", manifestFile)
	}
	return m, nil
}

func writeManifest(dir string, list listing) error {
	data, err := json.MarshalIndent(manifest{manifestFormat, list.Revision, list.Stamp, list.Files}, "", "  ")
	if err != nil {
		return err
	}
	if err := renameio.WriteFile(filepath.Join(dir, manifestFile), append(data, '\n'), 0o644, renameio.WithTempDir(dir)); err != nil {
		return err
	}
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	_ = folder.Sync() // Some network file systems cannot, and are otherwise fine.
	return folder.Close()
}

func (m manifest) weights() cluster.Card { return cluster.Card{Revision: m.Revision, Stamp: m.Stamp} }

func (m manifest) find(path string) (file, bool) { return source{files: m.Files}.find(path) }

// holds reports whether a file is listed, and whole in the folder.
func (m manifest) holds(dir, path string) bool {
	f, listed := m.find(path)
	if !listed {
		return false
	}
	_, whole := f.onDisk(dir)
	return whole
}

// filesIn returns the manifest's files at their present sizes, if the download is finished.
// Settings may have any size, since people edit them and another download would undo that.
func (m manifest) filesIn(dir string) (files []file, finished bool) {
	for _, f := range m.Files {
		size, exists := sizeOf(f.in(dir))
		if _, edited := f.editedIn(dir); !exists || size != f.Size && !edited {
			return nil, false
		}
		files = append(files, file{Path: f.Path, Size: size})
	}
	return files, len(files) > 0
}

// editedIn returns the size of a settings file that a folder has at another size than the listed one.
func (f file) editedIn(dir string) (size int64, edited bool) {
	if !matches(f.Path, settingsPatterns) {
		return 0, false
	}
	size, _ = sizeOf(f.in(dir))
	return size, size > 0 && size != f.Size
}

// onDisk returns how much of a file is in a folder, and whether it is there under its own name.
func (f file) onDisk(dir string) (bytes int64, whole bool) {
	// In this order, a file that is renamed meanwhile is still seen.
	partial := f.partialIn(dir)
	if size, ok := sizeOf(f.in(dir)); ok && size == f.Size {
		return size, true
	}
	if _, edited := f.editedIn(dir); edited {
		return f.Size, true
	}
	return partial, false
}

// partialIn returns how much of a file a download has brought so far.
func (f file) partialIn(dir string) int64 {
	if gaps, ok := readGaps(f, dir); ok {
		return f.Size - gaps.bytes()
	}
	if size, _ := sizeOf(f.in(dir) + partialSuffix); size <= f.Size {
		return size
	}
	return 0
}

func (f file) in(dir string) string { return filepath.Join(dir, filepath.FromSlash(f.Path)) }

func sizeOf(path string) (int64, bool) {
	info, err := os.Stat(path)
	if err != nil {
		return 0, false
	}
	return info.Size(), true
}
