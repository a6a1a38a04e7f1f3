package models

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"exo/core/cluster"
)

// isBegun tells what a download has left from a user's other folders, which a root may also hold
// and which must never be offered for deletion.
func isBegun(dir string, id cluster.ModelID, files []file) bool {
	if _, ours := sizeOf(filepath.Join(dir, manifestFile)); ours {
		return true
	}
	return strings.Contains(string(id), "/") && slices.ContainsFunc(files, func(f file) bool {
		name := strings.TrimSuffix(f.Path, partialSuffix)
		return name == configFile || name == indexFile || ofDiffusion(name) || matches(name, weightPatterns)
	})
}

// describePart describes an incomplete folder.
func (s *Store) describePart(dir string, id cluster.ModelID, present []file) *cluster.PartialModel {
	part := &cluster.PartialModel{Card: cluster.Card{Model: id}, Dir: dir, Bytes: totalSize(present)}
	m, err := readManifest(dir)
	if err != nil {
		return part
	}
	src := folderSource(dir, id, slices.Clone(m.Files))
	for i, f := range src.files {
		if size, edited := f.editedIn(dir); edited {
			src.files[i].Size = size
		}
	}
	if card, err := describe(src); err == nil {
		part.Card = card
	}
	part.Card.Revision, part.Card.Stamp = m.Revision, m.Stamp
	part.Bytes, part.Total, part.Files = s.bytesPresent(dir, m.Files), totalSize(m.Files), len(m.Files)
	for _, f := range m.Files {
		if _, whole := s.present(dir, f); whole {
			part.Held = append(part.Held, f.Path)
		}
	}
	return part
}

// folderSource reads a folder, and in place of a weight file that is not there, its header.
func folderSource(dir string, id cluster.ModelID, files []file) source {
	return source{id: id, files: files, readAt: func(path string, offset, length int64) ([]byte, error) {
		f, err := os.Open(filepath.Join(dir, path))
		if errors.Is(err, fs.ErrNotExist) && matches(path, weightPatterns) {
			f, err = os.Open(filepath.Join(dir, headersDir, path))
		}
		if err != nil {
			return nil, err
		}
		data := make([]byte, length)
		_, err = f.ReadAt(data, offset)
		return data, errors.Join(err, f.Close())
	}}
}

// listFolder returns a folder's visible files, following links, and a text that changes with them.
// Of the folders inside, it takes those of an image model.
func listFolder(dir string) ([]file, string, error) {
	_, err := os.Stat(filepath.Join(dir, transformerFolder))
	return listFiles(dir, err == nil)
}

func listFiles(dir string, descend bool) ([]file, string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, "", err
	}
	var files []file
	var fingerprint strings.Builder
	for _, entry := range entries {
		info, err := os.Stat(filepath.Join(dir, entry.Name()))
		if err != nil {
			continue // A broken link, or a file that was just renamed.
		}
		state, _, _ := stateOf(file{Path: entry.Name()}, dir)
		fmt.Fprintln(&fingerprint, entry.Name(), info.ModTime().UnixNano(), state)
		if info.Mode().IsRegular() && !strings.HasPrefix(entry.Name(), ".") {
			files = append(files, file{Path: entry.Name(), Size: info.Size()})
		}
		if info.IsDir() && descend && slices.Contains(diffusionFolders, entry.Name()) {
			inner, text, err := listFiles(filepath.Join(dir, entry.Name()), false)
			if err != nil {
				return nil, "", err
			}
			fingerprint.WriteString(text)
			for _, f := range inner {
				files = append(files, file{Path: entry.Name() + "/" + f.Path, Size: f.Size})
			}
		}
	}
	return files, fingerprint.String(), nil
}

// describeFolder returns the card of the model in a folder, if the folder is complete.
func describeFolder(dir string, id cluster.ModelID, files []file) (cluster.Card, error) {
	src := folderSource(dir, id, files)
	manifest, err := readManifest(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return describeForeign(src)
	} else if err != nil {
		return cluster.Card{}, err
	}
	listed, finished := manifest.filesIn(dir)
	if !finished {
		return cluster.Card{}, errors.New("its download is unfinished")
	}
	src.revision, src.files = manifest.Revision, listed
	return describeStamped(src)
}

func describeStamped(src source) (cluster.Card, error) {
	card, err := describe(src)
	if err == nil {
		card.Stamp, err = stampWeights(src)
	}
	return card, err
}

// describeForeign judges a folder that something else has filled, by its contents alone.
func describeForeign(src source) (cluster.Card, error) {
	for _, f := range src.files {
		if name, partial := strings.CutSuffix(f.Path, partialSuffix); partial && needed(name) {
			if _, done := src.find(name); !done {
				return cluster.Card{}, fmt.Errorf("the download of %s is unfinished", name)
			}
		}
	}
	return describeStamped(src)
}
