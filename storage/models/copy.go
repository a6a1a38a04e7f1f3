package models

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"exo/core/cluster"
)

// Copy brings one of the listed files into the folder, going on from its partial copy. It may be
// called for several files at once.
func (t *Transfer) Copy(ctx context.Context, path string, from Source) error {
	f := t.listing.Files[slices.IndexFunc(t.listing.Files, func(f file) bool { return f.Path == path })]
	if err := os.MkdirAll(filepath.Dir(f.in(t.Dir)), 0o755); err != nil {
		return err
	}
	if err := t.copyFrom(ctx, f, from); err != nil {
		return err
	}
	t.store.trust(t.Dir, f)
	return nil
}

func (t *Transfer) copyFrom(ctx context.Context, f file, from Source) error {
	switch {
	case from.Peer != nil:
		return t.copyFromPeer(ctx, f, from)
	case from.Hub && t.store.mayUseHub():
		r := &repo{hub: t.store.hub, id: t.id, commit: t.Revision}
		if err := r.download(ctx, f, t.Dir); err != nil {
			return r.explain(fmt.Errorf("%s: %w", f.Path, err))
		}
		return nil
	}
	lack := t.Dir + " lacks " + f.Path
	if damage := t.store.damageIn(t.Dir, t.id, []file{f}); len(damage) > 0 {
		lack = damage[0].String()
	}
	return unknown("%s, and this node may not download: start without --offline and --no-downloads", lack)
}

func (r *repo) download(ctx context.Context, f file, dir string) error {
	from := r.origin(f.Size)
	if err := cutIntoRanges(f, dir, r.hub.rangeBytes); err != nil {
		return err
	}
	if err := fillGaps(ctx, f, dir, from, func(try func() (bool, error)) error { return r.hub.retry(ctx, fileTries, try) }); err != nil {
		return err
	}
	return download(ctx, f, dir, func(p *partial) error {
		// Only passing the furthest point so far is progress, so starting over cannot go on for ever.
		furthest := min(p.size, f.Size)
		return r.hub.retry(ctx, fileTries, func() (progressed bool, err error) {
			err = p.finish(ctx, from)
			progressed, furthest = p.size > furthest, max(p.size, furthest)
			return progressed, err
		})
	})
}

// copyFromPeer does not insist, since the core may know of a better source.
func (t *Transfer) copyFromPeer(ctx context.Context, f file, source Source) (err error) {
	card := cluster.Card{Model: t.id, Revision: t.Revision, Stamp: t.listing.Stamp}
	from := source.Peer.origin(card)
	if source.AsIs && matches(f.Path, settingsPatterns) {
		f, err = source.Peer.asIs(ctx, card, f)
	}
	if err == nil {
		err = fillGaps(ctx, f, t.Dir, from, func(try func() (bool, error)) error { _, err := try(); return err })
	}
	if err == nil {
		err = download(ctx, f, t.Dir, func(p *partial) error {
			resumed := p.size > 0
			err := p.finish(ctx, from)
			if resumed && errors.Is(err, errWrongHash) {
				return p.finish(ctx, from) // The wrong bytes may have been another source's.
			}
			return err
		})
	}
	if errors.Is(err, errWrongHash) && !matches(f.Path, settingsPatterns) {
		// The peer may not know, and would send the same again to everyone.
		err = cmp.Or(source.Peer.verify(ctx, card, f), err)
	}
	if err != nil {
		return fmt.Errorf("copying %s of %s: %w", f.Path, t.id, err)
	}
	return nil
}
