package models

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"exo/core/cluster"
)

// A listing is all that it takes to fetch a model, or a part of one, and to verify it.
type listing struct {
	// Revision is empty for a model that did not come from the hub.
	Revision string `json:"revision"`
	Stamp    string `json:"stamp,omitempty"`
	Files    []file `json:"files"`
	// Headers has the start of each weight file, up to its first tensor, if there are several.
	Headers map[string][]byte `json:"headers"`
}

func (h *hub) listing(ctx context.Context, card cluster.Card) (listing, error) {
	if card.Revision != "" && !commitPattern.MatchString(card.Revision) {
		return listing{}, unknown("%q is not a commit of %s", card.Revision, card.Model)
	}
	r, err := h.open(ctx, card.Model, card.Revision)
	if err != nil {
		return listing{}, err
	}
	list := listing{Revision: r.commit, Files: r.files}
	if card.Revision == "" && card.Stamp != "" {
		// The card is of a plain folder, which may or may not have come from this repository.
		if list.Stamp, err = stampWeights(r.source(ctx)); err != nil {
			return listing{}, err
		} else if list.Stamp != card.Stamp {
			return listing{}, unknown("the hub's %s has other weights than the folder that was placed: start the node that has it", card.Model)
		}
	}
	list.Headers, err = readHeaders(r.source(ctx))
	return list, err
}

// weights says which the listing is of, as a card does.
func (r listing) weights() cluster.Card { return cluster.Card{Revision: r.Revision, Stamp: r.Stamp} }

// listingIn returns the listing under which a folder is being filled.
func listingIn(dir string) (listing, bool) {
	m, err := readManifest(dir)
	if err != nil || len(m.Files) == 0 {
		return listing{}, false
	}
	headers, _ := readHeaders(folderSource(dir, "", m.Files)) // Without them, every rank needs every file.
	return listing{m.Revision, m.Stamp, m.Files, headers}, true
}

// check refuses a peer's listing that would have this node write outside the model's folder.
func (r listing) check() error {
	for i, f := range r.Files {
		if !needed(f.Path) || f.Size < 0 || (i > 0 && r.Files[i-1].Path >= f.Path) {
			return fmt.Errorf("it lists %q, which cannot be a file of the model", f.Path)
		}
	}
	for name := range r.Headers {
		if !needed(name) || filepath.Base(name) != name {
			return fmt.Errorf("it has a header for %q, which cannot be a file of the model", name)
		}
	}
	if len(r.Files) == 0 {
		return errors.New("it lists no files")
	}
	return nil
}

// described returns the files as the core knows them.
func (r listing) described() (files []cluster.File) {
	for _, f := range r.Files {
		files = append(files, cluster.File{Path: f.Path, Size: f.Size, Holds: shareIn(r.Headers[f.Path])})
	}
	return files
}

// takeOver puts a folder under the listing's manifest, and returns the files that it lacks. Whatever
// another tool or another commit left there is kept if its hash is right. A damaged file stays until
// there is another to take its place.
func (s *Store) takeOver(ctx context.Context, dir string, r listing) (missing []file, err error) {
	former, err := readManifest(dir)
	if errors.Is(err, errNewerManifest) {
		return nil, err
	}
	if err != nil {
		// Without a manifest, the folder could pass for complete while it is being changed.
		if err := writeManifest(dir, listing{Revision: r.Revision}); err != nil {
			return nil, err
		}
	}
	kept := slices.DeleteFunc(slices.Clone(r.Files), func(f file) bool { return !slices.Contains(former.Files, f) })
	anyDamage := s.verifyAll(ctx, dir, kept, time.Time{}, parallelFiles) != nil
	// In a folder that has all its files and is no model, an edit is the likely cause, unless damage
	// is. Otherwise edits stay on a node that might get no other copy.
	_, finished := former.filesIn(dir)
	keepEdits := anyDamage || (!finished && !s.mayUseHub())
	var damaged []file
	for _, f := range r.Files {
		size, exists := sizeOf(f.in(dir))
		switch _, edited := f.editedIn(dir); {
		case slices.Contains(kept, f) && s.damageOf(dir, f) != "":
			damaged = append(damaged, f)
		case slices.Contains(kept, f) && edited && keepEdits:
		case !exists || size != f.Size:
			missing = append(missing, f)
		case !slices.Contains(kept, f):
			if sound, _ := f.hashesRight(ctx, f.in(dir), io.Discard); sound {
				s.trust(dir, f)
			} else {
				missing = append(missing, f)
			}
		}
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx) // An interrupted check says nothing against a file.
	}
	// MLX loads every weight file that it finds, so those of the former commit must go.
	obsolete := slices.DeleteFunc(former.Files, func(old file) bool {
		return slices.ContainsFunc(r.Files, func(f file) bool { return f.Path == old.Path })
	})
	for _, f := range slices.Concat(missing, obsolete) {
		if err := os.Remove(f.in(dir)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	if err := writeHeaders(dir, r.Headers); err != nil {
		return nil, err
	}
	return append(missing, damaged...), writeManifest(dir, r)
}
