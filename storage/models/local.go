package models

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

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
