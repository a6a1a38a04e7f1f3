package models

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"

	"exo/core/wire"
)

const parallelFiles = 4

// Fetch returns a complete copy of the card's model, taking what is missing from the hub. It is for
// a machine that runs no node. Cancelling ctx keeps what has arrived, for the next Fetch.
//
// progress, which may be nil, is called from one goroutine at a time and never after Fetch returns.
func (s *Store) Fetch(ctx context.Context, card wire.Card, progress func(wire.Download)) (wire.LocalModel, error) {
	t, err := s.Open(ctx, card, []wire.Share{wire.WholeModel}, Source{Hub: true})
	if err != nil {
		return wire.LocalModel{}, err
	}
	if progress != nil {
		defer t.Watch(progress)()
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	missing := slices.DeleteFunc(slices.Clone(t.Files), func(f wire.File) bool { return slices.Contains(t.Held, f.Path) })
	inParallel(missing, parallelFiles, func(f wire.File) {
		if err := t.Copy(ctx, f.Path, Source{Hub: true}); err != nil {
			fail(err)
		}
	})
	if err := errors.Join(context.Cause(ctx), t.Close()); err != nil {
		return wire.LocalModel{}, err
	}
	return s.lookUp(card)
}

// inParallel works on so many items at once, and returns when all are done.
func inParallel[T any](items []T, most int, do func(T)) {
	var workers sync.WaitGroup
	turns := make(chan struct{}, most)
	for _, item := range items {
		turns <- struct{}{}
		workers.Go(func() {
			do(item)
			<-turns
		})
	}
	workers.Wait()
}

// Delete removes a model's folder, complete or not, from every writable root. Of a folder that is
// a link, it removes only the link. It leaves alone whatever a scan would not list.
func (s *Store) Delete(id wire.ModelID) (err error) {
	if err := CheckID(string(id)); err != nil {
		return err
	}
	for _, r := range s.roots {
		if found := s.inspect(r, id); s.mayChange(r, id) && (found.flaw == nil || found.part != nil) {
			err = errors.Join(err, os.RemoveAll(r.folderOf(id)))
			s.verdicts.forget(r.folderOf(id))
		}
	}
	return err
}
