package models

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"

	"exo/core/cluster"
)

const parallelFiles = 4

// Fetch returns a complete copy of the card's model, taking what is missing from the hub. It is for
// a machine that runs no node. Cancelling ctx keeps what has arrived, for the next Fetch.
//
// progress, which may be nil, is called from one goroutine at a time and never after Fetch returns.
func (s *Store) Fetch(ctx context.Context, card cluster.Card, progress func(cluster.Download)) (cluster.LocalModel, error) {
	return s.FetchIf(ctx, card, progress, nil)
}

// FetchIf is Fetch, except that it takes the first weights only once try has accepted a folder with
// all the other files. A nil try accepts any.
func (s *Store) FetchIf(ctx context.Context, card cluster.Card, progress func(cluster.Download), try func(dir string) error) (cluster.LocalModel, error) {
	t, err := s.Open(ctx, card, []cluster.Share{cluster.WholeModel}, Source{Hub: true})
	if err != nil {
		return cluster.LocalModel{}, err
	}
	if progress != nil {
		defer t.Watch(progress)()
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	isWeights := func(path string) bool { return strings.HasSuffix(path, ".safetensors") }
	var weights, others []string
	for _, f := range t.Files {
		switch {
		case slices.Contains(t.Held, f.Path):
		case isWeights(f.Path) && try != nil:
			weights = append(weights, f.Path)
		default:
			others = append(others, f.Path)
		}
	}
	take := func(path string) {
		if err := t.Copy(ctx, path, Source{Hub: true}); err != nil {
			fail(err)
		}
	}
	inParallel(others, parallelFiles, take)
	if len(weights) > 0 && ctx.Err() == nil && !slices.ContainsFunc(t.Held, isWeights) {
		if err := try(t.Dir); err != nil {
			fail(err)
		}
	}
	if ctx.Err() == nil {
		inParallel(weights, parallelFiles, take)
	}
	if err := errors.Join(context.Cause(ctx), t.Close()); err != nil {
		return cluster.LocalModel{}, err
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
func (s *Store) Delete(id cluster.ModelID) (err error) {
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
