package models

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"exo/core/wire"
)

// An inspection is the verdict on a folder, good for as long as its fingerprint stays the same.
type inspection struct {
	fingerprint string
	model       wire.LocalModel
	part        *wire.Part // set if a download has left the folder incomplete
	flaw        error
}

// Scan lists the complete models, each at the copy that would be used, sorted by id, and the
// incomplete ones. The disk figures are those of the default directory.
// Unchanged folders are listed but not read again.
func (s *Store) Scan() wire.Shelf {
	shelf := wire.Shelf{Offline: s.config.Offline, NoDownloads: s.config.NoDownloads}
	for _, r := range s.roots {
		entries, _ := os.ReadDir(r.dir) // A root may be on a disk that is not plugged in.
		for _, entry := range entries {
			id, ok := r.idOfFolder(entry.Name())
			if !ok || shelf.Holds(id) {
				continue
			}
			found := s.inspect(r, id)
			if _, listed := shelf.Part(id); found.flaw == nil {
				shelf.Models = append(shelf.Models, found.model)
			} else if found.part != nil && !listed {
				shelf.Parts = append(shelf.Parts, *found.part)
			}
		}
	}
	shelf.Parts = slices.DeleteFunc(shelf.Parts, func(part wire.Part) bool { return shelf.Holds(part.Card.Model) })
	slices.SortFunc(shelf.Models, func(a, b wire.LocalModel) int { return cmp.Compare(a.Card.Model, b.Card.Model) })
	if disk, err := s.diskSpace(s.config.DefaultDir); err == nil {
		shelf.DiskTotal, shelf.DiskAvailable = disk.total, disk.available
	}
	return shelf
}

// lookUp returns the first complete copy that a card accepts.
// Its error says what is wrong with the first folder that it had to pass over.
func (s *Store) lookUp(want wire.Card) (wire.LocalModel, error) {
	var flaw error
	id := want.Model
	for _, r := range s.roots {
		found := s.inspect(r, id)
		model, err := found.model, found.flaw
		if err == nil && !want.Accepts(model.Card) {
			err = mismatch(want, model.Card)
		}
		if err == nil {
			return model, nil
		}
		if flaw == nil && !errors.Is(err, fs.ErrNotExist) {
			flaw = fmt.Errorf("%s cannot be used (%w)", r.folderOf(id), err)
		}
	}
	return wire.LocalModel{}, cmp.Or(flaw, fmt.Errorf("%s is in no models directory", id))
}

func mismatch(want, have wire.Card) error {
	if want.Revision != "" && have.Revision != "" {
		return fmt.Errorf("it holds commit %.8s, not %.8s", have.Revision, want.Revision)
	}
	return errors.New("it holds other weights than those that the model was placed with")
}

// inspect judges a model's folder in a root.
func (s *Store) inspect(r root, id wire.ModelID) inspection {
	dir := r.folderOf(id)
	files, fingerprint, err := listFolder(dir)
	if err != nil {
		return inspection{flaw: err}
	}
	s.mu.Lock()
	last, ok := s.inspections[dir]
	s.mu.Unlock()
	if ok && last.fingerprint == fingerprint {
		return last
	}
	card, err := describeFolder(dir, id, files)
	if _, mayPass := errors.AsType[*fs.PathError](err); mayPass {
		return inspection{flaw: err}
	}
	if r.hubCache {
		card.Revision = filepath.Base(dir)
	}
	found, readOnly := inspection{fingerprint: fingerprint, flaw: err}, !s.mayChange(r, id)
	found.model = wire.LocalModel{Card: card, Dir: dir, Bytes: totalSize(files), ReadOnly: readOnly}
	if err != nil && !readOnly && !errors.Is(err, errNewerManifest) && isBegun(dir, id, files) {
		found.part = describePart(dir, id, files)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inspections[dir] = found
	return found
}

// isBegun tells what a download has left from a user's other folders, which a root may also hold
// and which must never be offered for deletion.
func isBegun(dir string, id wire.ModelID, files []file) bool {
	if _, ours := sizeOf(filepath.Join(dir, manifestFile)); ours {
		return true
	}
	return strings.Contains(string(id), "/") && slices.ContainsFunc(files, func(f file) bool {
		name := strings.TrimSuffix(f.Path, partialSuffix)
		return name == configFile || name == indexFile || ofPainter(name) || matches(name, weightPatterns)
	})
}

// describePart describes an incomplete folder.
func describePart(dir string, id wire.ModelID, present []file) *wire.Part {
	part := &wire.Part{Card: wire.Card{Model: id}, Dir: dir, Bytes: totalSize(present)}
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
	part.Bytes, part.Total, part.Files = bytesOnDisk(dir, m.Files), totalSize(m.Files), len(m.Files)
	for _, f := range m.Files {
		if _, whole := f.onDisk(dir); whole {
			part.Held = append(part.Held, f.Path)
		}
	}
	return part
}

// folderSource reads a folder, and in place of a weight file that is not there, its header.
func folderSource(dir string, id wire.ModelID, files []file) source {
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
		fmt.Fprintln(&fingerprint, entry.Name(), info.Size(), info.ModTime().UnixNano())
		if info.Mode().IsRegular() && !strings.HasPrefix(entry.Name(), ".") {
			files = append(files, file{Path: entry.Name(), Size: info.Size()})
		}
		if info.IsDir() && descend && slices.Contains(painterFolders, entry.Name()) {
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
func describeFolder(dir string, id wire.ModelID, files []file) (wire.Card, error) {
	src := folderSource(dir, id, files)
	manifest, err := readManifest(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return describeForeign(src)
	} else if err != nil {
		return wire.Card{}, err
	}
	listed, finished := manifest.filesIn(dir)
	if !finished {
		return wire.Card{}, errors.New("its download is unfinished")
	}
	src.revision, src.files = manifest.Revision, listed
	return describeStamped(src)
}

func describeStamped(src source) (wire.Card, error) {
	card, err := describe(src)
	if err == nil {
		card.Stamp, err = stampWeights(src)
	}
	return card, err
}

// describeForeign judges a folder that something else has filled, by its contents alone.
func describeForeign(src source) (wire.Card, error) {
	for _, f := range src.files {
		if name, partial := strings.CutSuffix(f.Path, partialSuffix); partial && needed(name) {
			if _, done := src.find(name); !done {
				return wire.Card{}, fmt.Errorf("the download of %s is unfinished", name)
			}
		}
	}
	return describeStamped(src)
}
