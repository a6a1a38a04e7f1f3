package inspect

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"exo/core/cluster"
	"exo/storage/models/internal/layout"
	"exo/storage/models/internal/manifest"
)

// A Source is a model's files, on the hub or in a folder. Both give the same card.
type Source struct {
	ID       cluster.ModelID
	Revision string
	Files    []manifest.File
	// ReadAt returns exactly length bytes of a file.
	ReadAt func(path string, offset, length int64) ([]byte, error)
	// Cache may be nil, where reading a header again is cheap.
	Cache *HeaderCache
}

// Folder returns the source for a folder. If a weight file is absent, reads go to its stored header.
func Folder(dir string, id cluster.ModelID, files []manifest.File) Source {
	return Source{ID: id, Files: files, ReadAt: func(path string, offset, length int64) ([]byte, error) {
		f, err := os.Open(filepath.Join(dir, path))
		if errors.Is(err, fs.ErrNotExist) && layout.Weights.Match(path) {
			f, err = os.Open(filepath.Join(dir, manifest.HeadersDir, path))
		}
		if err != nil {
			return nil, err
		}
		data := make([]byte, length)
		_, err = f.ReadAt(data, offset)
		return data, errors.Join(err, f.Close())
	}}
}

func (s Source) find(path string) (manifest.File, bool) { return manifest.Find(s.Files, path) }

// readText returns a whole file, in UTF-8.
func (s Source) readText(f manifest.File) ([]byte, error) {
	if f.Size == 0 || f.Size > layout.MaxMetadataBytes {
		return nil, layout.Unknown("%s of %s cannot be %d bytes long", f.Path, s.ID, f.Size)
	}
	data, err := s.ReadAt(f.Path, 0, f.Size)
	return plainUTF8(data), err
}

// readJSON decodes a JSON file, if the model has it.
func (s Source) readJSON(name string, into any) error {
	f, ok := s.find(name)
	if !ok {
		return nil
	}
	data, err := s.readText(f)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return layout.Unknown("%s of %s is not valid: %v", name, s.ID, err)
	}
	return nil
}

// plainUTF8 strips a byte order mark and converts UTF-16, which Windows tools write. The runner's folder.py
// does the same.
func plainUTF8(data []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // It replaces bad UTF-16, and never fails.
	return text
}
