package models

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"exo/core/cluster"
	"exo/core/input"
)

const (
	lockFile = ".exo-lock"
	lockPoll = 100 * time.Millisecond
)

// A Source is the hub, or a peer. The zero value is neither.
type Source struct {
	Hub  bool
	Peer Peer
	// AsIs takes a settings file as the peer has it, edited or not.
	AsIs bool
}

// A Transfer is a model's folder, held for filling. A complete copy needs none, and lists no files.
type Transfer struct {
	Dir, Revision string
	Files         []cluster.File
	// Held are the files that were whole when the transfer was opened.
	Held []string

	store   *Store
	root    root
	id      cluster.ModelID
	listing listing
	lock    *flock.Flock

	mu       sync.Mutex
	reserved []file // those for which there was found to be room
}

// A diskError is this node's own fault, which no other source would cure.
type diskError struct{ error }

// Failure puts an error of [Store.Open] or [Transfer.Copy], or nil, as the core takes it.
func Failure(err error) input.TransferFailure {
	if err == nil {
		return input.TransferFailure{}
	}
	_, disk := errors.AsType[diskError](err)
	_, path := errors.AsType[*fs.PathError](err)
	return input.TransferFailure{Err: err.Error(), Final: errors.Is(err, ErrUnknownModel), Local: disk || path}
}

// Open lists a model's files, and readies a folder with room for those that the shares need. It asks
// the source only if the disk has no list. Nodes that share the folder take turns.
func (s *Store) Open(ctx context.Context, card cluster.Card, shares []cluster.Share, from Source) (*Transfer, error) {
	if err := CheckID(string(card.Model)); err != nil {
		return nil, err
	}
	model, absence := s.lookUpVerified(ctx, card, shares)
	if absence == nil {
		return &Transfer{Dir: model.Dir, Revision: model.Card.Revision}, nil
	}
	list, err := s.list(ctx, card, from, absence)
	if err != nil {
		return nil, err
	}
	t := &Transfer{Revision: list.Revision, Files: list.described(), store: s, id: card.Model, listing: list}
	t.reserved = t.neededBy(shares)
	if t.root, err = s.chooseRoot(t.id, t.reserved); err == nil {
		t.Dir = t.root.folderOf(t.id)
		err = t.occupy(ctx)
	}
	if err != nil && ctx.Err() == nil {
		return nil, diskError{err}
	} else if err != nil {
		return nil, err
	}
	return t, nil
}

func (t *Transfer) neededBy(shares []cluster.Share) (files []file) {
	for i, f := range t.Files {
		if slices.ContainsFunc(shares, func(share cluster.Share) bool { return share.Needs(f) }) {
			files = append(files, t.listing.Files[i])
		}
	}
	return files
}

// Reserve fails if the shares need more files than the transfer was opened for, and its disk has no
// room for them.
func (t *Transfer) Reserve(shares []cluster.Share) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	files := t.neededBy(shares)
	if !slices.ContainsFunc(files, func(f file) bool { return !slices.Contains(t.reserved, f) }) {
		return nil
	}
	if err := t.store.checkSpace(t.root, t.store.bytesNeeded(t.Dir, files)); err != nil {
		return diskError{noSpace(t.id, err.Error())}
	}
	t.reserved = files
	return nil
}

func (s *Store) list(ctx context.Context, card cluster.Card, from Source, absence error) (listing, error) {
	for _, r := range s.roots {
		if list, ok := listingIn(r.folderOf(card.Model)); ok && s.mayChange(r, card.Model) && resumes(list, card) {
			return list, nil
		}
	}
	switch {
	case from.Peer != nil:
		return from.Peer.listing(ctx, card)
	case from.Hub && s.mayUseHub():
		return s.hub.listing(ctx, card)
	}
	return listing{}, unknown("%v, and this node may not download: copy the model here, or start without --offline and --no-downloads", absence)
}

// resumes reports whether a download may go on under the listing that is on disk. Unlike a complete
// copy, that has to show that it is of the card's weights, since a source can be asked instead.
func resumes(list listing, card cluster.Card) bool {
	if card.Revision == "" {
		return card.Stamp == "" || list.Stamp == card.Stamp
	}
	return list.Revision == card.Revision
}

func (s *Store) mayUseHub() bool { return !s.config.Offline && !s.config.NoDownloads }

func (t *Transfer) occupy(ctx context.Context) error {
	if err := os.MkdirAll(t.Dir, 0o755); err != nil {
		return err
	}
	t.lock = flock.New(filepath.Join(t.Dir, lockFile), flock.SetPermissions(0o666))
	if _, err := t.lock.TryLockContext(ctx, lockPoll); err != nil {
		return fmt.Errorf("locking %s: %w", t.Dir, err)
	}
	missing, err := t.store.takeOver(ctx, t.Dir, t.listing)
	if err != nil {
		return errors.Join(fmt.Errorf("preparing %s: %w", t.Dir, err), t.lock.Close())
	}
	for _, f := range t.listing.Files {
		if !slices.Contains(missing, f) {
			t.Held = append(t.Held, f.Path)
		}
	}
	return nil
}

// Close lets go of the folder, once every Copy has returned. It fails if all the files are there
// and make no model.
func (t *Transfer) Close() error {
	if t.lock == nil {
		return nil
	}
	defer func() { _ = t.lock.Close() }()
	if _, finished := (manifest{Files: t.listing.Files}).filesIn(t.Dir); !finished {
		return nil
	}
	if found := t.store.inspect(t.root, t.id); len(found.damage) == 0 { // A damaged file is not there.
		return found.flaw
	}
	return nil
}
