package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"exo/core/cluster"
	"exo/storage/models/internal/foreign"
	"exo/storage/models/internal/inspect"
	"exo/storage/models/internal/integrity"
	"exo/storage/models/internal/layout"
	"exo/storage/models/internal/manifest"
)

// isPartialModel distinguishes an unfinished download from a user's unrelated folders, which must never be
// offered for deletion.
func isPartialModel(dir string, id cluster.ModelID, files []manifest.File) bool {
	if manifest.Exists(dir) {
		return true
	} else if len(foreign.InRepository(id, dir)) > 0 {
		return false // A GGUF repository may have a config.json too.
	}
	return strings.Contains(string(id), "/") && slices.ContainsFunc(files, func(f manifest.File) bool {
		name := strings.TrimSuffix(f.Path, layout.PartialSuffix)
		return name == layout.ConfigFile || name == layout.IndexFile || layout.OfDiffusion(name) || layout.Weights.Match(name)
	})
}

// describePart describes an incomplete folder.
func (s *Store) describePart(dir string, id cluster.ModelID, present []manifest.File) *cluster.PartialModel {
	part := &cluster.PartialModel{Card: cluster.Card{Model: id}, Dir: dir, Bytes: manifest.TotalSize(present)}
	m, err := manifest.Read(dir)
	if err != nil {
		return part
	}
	src := inspect.Folder(dir, id, slices.Clone(m.Files))
	for i, f := range src.Files {
		if size, edited := f.EditedIn(dir); edited {
			src.Files[i].Size = size
		}
	}
	if len(m.Parts) > 0 {
		part.Card = describePieces(dir, id, m)
	} else if card, err := inspect.Card(src); err == nil {
		part.Card = card
	}
	part.Card.Revision, part.Card.Stamp = m.Revision, m.Stamp
	part.Bytes, part.Total, part.Files = s.bytesPresent(dir, m.Files), manifest.TotalSize(m.Files), len(m.Files)
	for _, f := range m.Files {
		if _, whole := s.present(dir, f); whole {
			part.Held = append(part.Held, f.Path)
		}
	}
	return part
}

// listFolder returns a folder's visible files, following links, and a fingerprint that changes with them.
// It descends only into a diffusion model's subfolders, and those of an embedding model's Dense modules.
func listFolder(dir string) ([]manifest.File, string, error) {
	if _, err := os.Stat(filepath.Join(dir, layout.TransformerFolder)); err == nil {
		return listFiles(dir, layout.DiffusionFolders)
	}
	return listFiles(dir, layout.Patterns{layout.DenseFolders})
}

func listFiles(dir string, subfolders layout.Patterns) ([]manifest.File, string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, "", err
	}
	var files []manifest.File
	var fingerprint strings.Builder
	for _, entry := range entries {
		info, err := os.Stat(filepath.Join(dir, entry.Name()))
		if err != nil {
			continue // A broken link, or a file that was just renamed.
		}
		state, _, _ := integrity.StateOf(manifest.File{Path: entry.Name()}, dir)
		fmt.Fprintln(&fingerprint, entry.Name(), info.ModTime().UnixNano(), state)
		if info.Mode().IsRegular() && !strings.HasPrefix(entry.Name(), ".") {
			files = append(files, manifest.File{Path: entry.Name(), Size: info.Size()})
		}
		if info.IsDir() && entry.Name() == manifest.PiecesDir {
			_, text, _ := listFiles(filepath.Join(dir, entry.Name()), nil) // Unreadable receipts count as missing.
			fingerprint.WriteString(text)
		}
		if info.IsDir() && subfolders.Match(entry.Name()) {
			inner, text, err := listFiles(filepath.Join(dir, entry.Name()), nil)
			if err != nil {
				return nil, "", err
			}
			fingerprint.WriteString(text)
			for _, f := range inner {
				files = append(files, manifest.File{Path: entry.Name() + "/" + f.Path, Size: f.Size})
			}
		}
	}
	return files, fingerprint.String(), nil
}

// describeFolder returns the card of the model in a folder, if the folder is complete.
func describeFolder(dir string, id cluster.ModelID, files []manifest.File) (cluster.Card, error) {
	src := inspect.Folder(dir, id, files)
	m, err := manifest.Read(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return describeUnmanaged(src)
	} else if err != nil {
		return cluster.Card{}, err
	}
	listed, finished := m.FilesIn(dir)
	if !finished {
		return cluster.Card{}, errors.New("its download is unfinished")
	}
	if src.Revision, src.Files = m.Revision, listed; len(m.Parts) > 0 {
		src.Files = m.LocalParts()
		card, err := describeGGUF(src)
		card.Sampling = m.Sampling
		return card, err
	}
	return describeStamped(src)
}

func describeStamped(src inspect.Source) (cluster.Card, error) {
	card, err := inspect.Card(src)
	if err == nil {
		card.Stamp, err = inspect.Stamp(src)
	}
	return card, err
}

// describeUnmanaged describes a folder that has no manifest, from its contents alone.
func describeUnmanaged(src inspect.Source) (cluster.Card, error) {
	for _, f := range src.Files {
		if name, partial := strings.CutSuffix(f.Path, layout.PartialSuffix); partial && layout.Needed(name) {
			if _, done := manifest.Find(src.Files, name); !done {
				return cluster.Card{}, fmt.Errorf("the download of %s is unfinished", name)
			}
		}
	}
	return describeStamped(src)
}
