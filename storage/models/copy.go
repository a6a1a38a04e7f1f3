package models

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"exo/core/cluster"
	"exo/storage/models/internal/layout"
	"exo/storage/models/internal/manifest"
)

// Copy downloads one of the listed files into the folder, resuming any partial copy. It may be called for
// several files at once.
func (t *Transfer) Copy(ctx context.Context, path string, from Source) error {
	f, listed := manifest.Find(t.manifest.Files, path)
	if !listed {
		return fmt.Errorf("%s is not a file of %s", path, t.id)
	}
	if err := os.MkdirAll(filepath.Dir(f.In(t.Dir)), 0o755); err != nil {
		return err
	}
	if err := t.copyFrom(ctx, f, from); err != nil {
		return err
	}
	t.folder.Trust(f)
	return nil
}

func (t *Transfer) copyFrom(ctx context.Context, f manifest.File, from Source) error {
	switch {
	case from.Peer != nil:
		return from.Peer.Download(ctx, cluster.Card{Model: t.id, Revision: t.Revision, Stamp: t.manifest.Stamp}, f, t.Dir, from.AsIs)
	case from.Hub && t.store.mayUseHub():
		return t.store.hub.Download(ctx, t.id, t.Revision, f, t.Dir)
	}
	lack := t.Dir + " lacks " + f.Path
	if damage := t.folder.Damage(f); len(damage) > 0 {
		lack = damage[0].String()
	}
	return layout.Unknown("%s, and this node may not download: start without --offline and --no-downloads", lack)
}
