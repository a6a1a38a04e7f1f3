package models

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"exo/core/cluster"
	"exo/storage/models/internal/modeltest"
)

func wantNoDownloads(t *testing.T, store *Store) {
	t.Helper()
	if count, bytes := store.Downloaded(); count != 0 || bytes != 0 {
		t.Errorf("there are %d downloads of %d bytes", count, bytes)
	}
}

func TestDeletingDownloadsLeavesNothingOfExos(t *testing.T) {
	root := t.TempDir()
	fetchTiny(t, storeOn(t, modeltest.NewHub(t, modeltest.TinyModel(), nil), Config{DefaultDir: root}))
	weights := filepath.Join(root, modeltest.TinyFolder, modeltest.WeightsFile)
	modeltest.Must(t, errors.Join(os.Rename(weights, weights+".partial"), os.WriteFile(weights+".gaps.partial", nil, 0o644)))
	store := storeOn(t, modeltest.NewHub(t, ggufRepo(), nil), Config{DefaultDir: root})
	mustFetchShare(t, store, cardOf(t, store, q4ID), firstRank, Source{Hub: true})
	mustFetchShare(t, store, cardOf(t, store, q8ID), cluster.WholeModel, Source{Hub: true})
	linked := filepath.Join(modeltest.RootWith(t, modeltest.TinyModel()), modeltest.TinyFolder)
	_, err := store.Link(linked)
	modeltest.Must(t, err)
	if count, bytes := store.Downloaded(); count != 3 || bytes == 0 {
		t.Errorf("there are %d downloads of %d bytes", count, bytes)
	}

	modeltest.Must(t, store.DeleteDownloads())
	if left, _ := os.ReadDir(root); len(left) > 0 {
		t.Errorf("%v are left", left)
	}
	modeltest.WantFolder(t, linked, modeltest.TinyModel())
}

func TestDeletingDownloadsLeavesAUsersFilesInAModelsFolder(t *testing.T) {
	root := t.TempDir()
	store := storeOn(t, modeltest.NewHub(t, modeltest.TinyModel(), nil), Config{DefaultDir: root})
	fetchTiny(t, store)
	dir, theirs := filepath.Join(root, modeltest.TinyFolder), map[string]string{"notes.txt": "mine", "model.gguf": "mine too", "config.json" + damagedSuffix: "edited"}
	for name, content := range theirs {
		modeltest.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
	modeltest.Must(t, store.DeleteDownloads())
	modeltest.WantFolder(t, dir, theirs)
	wantNoDownloads(t, store)
}

func TestOnlyWritableDownloadsAreDeleted(t *testing.T) {
	hub, guarded, other := modeltest.NewHub(t, modeltest.TinyModel(), nil), t.TempDir(), t.TempDir()
	fetchTiny(t, storeOn(t, hub, Config{DefaultDir: guarded}))
	modeltest.Must(t, os.Symlink(filepath.Join(guarded, modeltest.TinyFolder), filepath.Join(other, modeltest.TinyFolder)))
	copied := modeltest.RootWith(t, modeltest.TinyModel())
	for _, config := range []Config{{ReadOnlyDirs: []string{guarded}}, {DefaultDir: guarded, ReadOnlyDirs: []string{guarded}}, {DefaultDir: other}, {DefaultDir: copied}} {
		store := storeOn(t, hub, config)
		wantNoDownloads(t, store)
		modeltest.Must(t, store.DeleteDownloads())
		for _, root := range []string{guarded, other, copied} {
			modeltest.WantFolder(t, filepath.Join(root, modeltest.TinyFolder), modeltest.TinyModel())
		}
	}
}
