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

	"exo/core/wire"
)

const (
	parallelFiles = 8
	lockFile      = ".exo-lock"
	lockPoll      = 100 * time.Millisecond
)

// Fetch returns a complete copy of the card's model, downloading what is missing. If there is one
// already it makes no request. Cancelling ctx keeps what has arrived, for the next Fetch.
//
// progress, which may be nil, is called from one goroutine at a time and never after Fetch returns.
func (s *Store) Fetch(ctx context.Context, card wire.Card, progress func(wire.Download)) (wire.LocalModel, error) {
	if err := CheckID(string(card.Model)); err != nil {
		return wire.LocalModel{}, err
	}
	model, absence := s.lookUp(card.Model, card.Revision)
	switch {
	case absence == nil:
		return model, nil
	case s.config.Offline || s.config.NoDownloads:
		return wire.LocalModel{}, unknown("%v, and this node may not download: copy the model here, or start without --offline and --no-downloads", absence)
	case card.Revision != "" && !commitPattern.MatchString(card.Revision):
		return wire.LocalModel{}, unknown("%q is not a commit of %s", card.Revision, card.Model)
	}

	repo, err := s.hub.open(ctx, card.Model, card.Revision)
	if err != nil {
		return wire.LocalModel{}, err
	}
	target, err := s.chooseRoot(repo)
	if err != nil {
		return wire.LocalModel{}, err
	}
	dir := target.folderOf(card.Model)
	if progress != nil {
		defer watchProgress(repo, dir, progress)()
	}
	if err := repo.fill(ctx, dir); err != nil {
		return wire.LocalModel{}, err
	}
	return s.inspect(target, card.Model)
}

// fill makes dir a copy of the repo, taking turns with anyone else who is doing so.
func (r *repo) fill(ctx context.Context, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(dir, lockFile), flock.SetPermissions(0o666))
	if _, err := lock.TryLockContext(ctx, lockPoll); err != nil {
		return fmt.Errorf("locking %s: %w", dir, err)
	}
	defer func() { _ = lock.Close() }()

	missing, err := r.takeOver(ctx, dir)
	if err != nil {
		return fmt.Errorf("preparing %s: %w", dir, err)
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	queue := make(chan file, len(missing))
	for _, f := range missing {
		queue <- f
	}
	close(queue)
	var workers sync.WaitGroup
	for range parallelFiles {
		workers.Go(func() {
			for f := range queue {
				if err := r.download(ctx, f, dir); err != nil {
					fail(r.explain(fmt.Errorf("%s: %w", f.Path, err)))
					return
				}
			}
		})
	}
	workers.Wait()
	return context.Cause(ctx)
}

// takeOver puts a folder under the repo's manifest, and returns the files that it lacks. Whatever
// another tool or another commit left there is kept if its hash is right.
func (r *repo) takeOver(ctx context.Context, dir string) (missing []file, err error) {
	former, err := readManifest(dir)
	if errors.Is(err, errNewerManifest) {
		return nil, err
	}
	if err != nil {
		// Without a manifest, the folder could pass for complete while it is being changed.
		if err := writeManifest(dir, r.commit, nil); err != nil {
			return nil, err
		}
	}
	for _, f := range r.files {
		size, exists := sizeOf(f.in(dir))
		if !exists || size != f.Size || !slices.Contains(former.Files, f) && !f.matchesContent(ctx, f.in(dir)) {
			missing = append(missing, f)
		}
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx) // An interrupted check says nothing against a file.
	}
	// MLX loads every weight file that it finds, so those of the former commit must go.
	obsolete := slices.DeleteFunc(former.Files, func(old file) bool {
		return slices.ContainsFunc(r.files, func(f file) bool { return f.Path == old.Path })
	})
	for _, f := range slices.Concat(missing, obsolete) {
		if err := os.Remove(f.in(dir)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return missing, writeManifest(dir, r.commit, r.files)
}
