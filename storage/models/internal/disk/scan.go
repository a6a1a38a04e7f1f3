package disk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"exo/core/cluster"
	"exo/storage/models/internal/manifest"
)

// An inspection is what was found in a folder. It is cached while the fingerprint stays the same.
type inspection struct {
	fingerprint string
	model       cluster.LocalModel
	part        *cluster.PartialModel // set if a download has left the folder incomplete
	damage      []cluster.Damage
	complete    bool // ignoring damage
	problem     error
}

// Scan lists the complete models, each at the copy that would be used, sorted by id, and the
// incomplete ones. The disk figures are those of the default directory.
// Unchanged folders are listed but not read again.
func (s *Store) Scan() cluster.Inventory {
	var inventory cluster.Inventory
	for _, r := range s.roots {
		entries, _ := os.ReadDir(r.dir) // A root may be on a disk that is not plugged in.
		for _, entry := range entries {
			id, ok := r.idOfFolder(entry.Name())
			if !ok || inventory.Holds(id) {
				continue
			}
			found := s.inspect(r, id)
			inventory.Damage = append(inventory.Damage, found.damage...)
			if _, listed := inventory.PartialModel(id); found.problem == nil {
				inventory.Models = append(inventory.Models, found.model)
			} else if found.part != nil && !listed {
				inventory.Partial = append(inventory.Partial, *found.part)
			}
		}
	}
	inventory.Partial = slices.DeleteFunc(inventory.Partial, func(part cluster.PartialModel) bool { return inventory.Holds(part.Card.Model) })
	inventory.Damage = slices.DeleteFunc(inventory.Damage, func(d cluster.Damage) bool { return inventory.Holds(d.Model) })
	slices.SortFunc(inventory.Models, func(a, b cluster.LocalModel) int { return cmp.Compare(a.Card.Model, b.Card.Model) })
	if disk, err := s.Space(s.defaultDir); err == nil {
		inventory.DiskTotal, inventory.DiskAvailable = disk.Total, disk.Available
	}
	return inventory
}

// LookUpVerified is LookUp for a copy whose shares are about to be loaded. It hashes the files that may
// have changed since they were last checked.
func (s *Store) LookUpVerified(ctx context.Context, want cluster.Card, shares []cluster.Share) (cluster.LocalModel, error) {
	for checked := ""; ctx.Err() == nil; {
		model, err := s.LookUp(want)
		if err != nil || model.Dir == checked {
			return model, err
		}
		checked = model.Dir
		_ = s.checker.VerifyAll(ctx, checked, expectedFor(checked, shares), time.Time{}, parallelHashes) // The next LookUp sees any damage.
	}
	return cluster.LocalModel{}, context.Cause(ctx)
}

// LookUp returns the first complete copy that a card accepts. Its error says what is wrong with the first
// folder that it skipped.
func (s *Store) LookUp(want cluster.Card) (cluster.LocalModel, error) {
	var problem error
	id := want.Model
	for _, r := range s.roots {
		found := s.inspect(r, id)
		model, err := found.model, found.problem
		if err == nil {
			err = manifest.CheckWeights(want, model.Card)
		}
		if err == nil {
			return model, nil
		}
		if problem == nil && !errors.Is(err, fs.ErrNotExist) {
			if problem = err; len(found.damage) == 0 { // A damage report already names the folder.
				problem = fmt.Errorf("%s cannot be used (%w)", r.folderOf(id), err)
			}
		}
	}
	return cluster.LocalModel{}, cmp.Or(problem, fmt.Errorf("%s is in no models directory", id))
}

// inspect examines a model's folder in a root.
func (s *Store) inspect(r root, id cluster.ModelID) inspection {
	dir := r.folderOf(id)
	files, fingerprint, err := listFolder(dir)
	if err != nil {
		return inspection{problem: err}
	}
	fingerprint += fmt.Sprint(s.checker.Changes())
	s.mu.Lock()
	last, ok := s.inspections[dir]
	s.mu.Unlock()
	if ok && last.fingerprint == fingerprint {
		return last
	}
	card, err := describeFolder(dir, id, files)
	if _, transient := errors.AsType[*fs.PathError](err); transient {
		return inspection{problem: err}
	}
	found, readOnly := inspection{fingerprint: fingerprint, complete: err == nil}, !s.writable(r, id)
	if found.complete || isPartialModel(dir, id, files) {
		found.damage = s.quickCheck(dir, id, found.complete)
	}
	if len(found.damage) > 0 {
		err = errors.New(found.damage[0].String())
	}
	if r.hubCache {
		card.Revision = filepath.Base(dir)
	}
	found.problem = err
	found.model = cluster.LocalModel{Card: card, Dir: dir, Bytes: manifest.TotalSize(files), ReadOnly: readOnly}
	if err != nil && !readOnly && !errors.Is(err, manifest.ErrNewerFormat) && isPartialModel(dir, id, files) {
		found.part = s.describePart(dir, id, files)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inspections[dir] = found
	return found
}
