package models

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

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

// FetchIf is Fetch, except that before the first weight file it calls preflight on a folder with all the
// other files, and stops if that fails. preflight may be nil.
func (s *Store) FetchIf(ctx context.Context, card cluster.Card, progress func(cluster.Download), preflight func(dir string) error) (cluster.LocalModel, error) {
	t, err := s.Open(ctx, card, []cluster.Share{cluster.WholeModel}, Source{Hub: true})
	if err != nil {
		return cluster.LocalModel{}, err
	}
	if progress != nil {
		defer t.Watch(progress)()
	}
	isWeights := card.Format.IsWeights
	var weights, others []string
	for _, f := range t.Files {
		switch {
		case slices.Contains(t.Held, f.Path):
		case isWeights(f.Path) && preflight != nil:
			weights = append(weights, f.Path)
		default:
			others = append(others, f.Path)
		}
	}
	copyAll := func(paths []string) error {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(parallelFiles)
		for _, path := range paths {
			group.Go(func() error { return t.Copy(ctx, path, Source{Hub: true}) })
		}
		return group.Wait()
	}
	err = copyAll(others)
	if err == nil && len(weights) > 0 && !slices.ContainsFunc(t.Held, isWeights) {
		err = preflight(t.Dir)
	}
	if err == nil {
		err = copyAll(weights)
	}
	if err := errors.Join(cmp.Or(context.Cause(ctx), err), t.Close()); err != nil {
		return cluster.LocalModel{}, err
	}
	return s.disk.LookUp(card)
}
