package models

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"exo/core/cluster"
)

func TestOnlyModelsAreListedAndDeleted(t *testing.T) {
	for _, c := range []struct {
		id           cluster.ModelID
		file         string
		isModelsPart bool
	}{
		{"Photos", "cat.jpg", false},
		{"project", configFile, false},
		{"notes/2024", "todo.txt", false},
		{"gpt2", manifestFile, true},
		{tinyID, configFile, true},
		{tinyID, weightsFile + partialSuffix, true},
	} {
		r := root{dir: t.TempDir()}
		path, store := filepath.Join(r.folderOf(c.id), c.file), New(Config{DefaultDir: r.dir})
		must(t, os.Mkdir(r.folderOf(c.id), 0o755))
		must(t, os.WriteFile(path, []byte("{}"), 0o644))
		_, listed := store.Scan().PartialModel(c.id)
		must(t, store.Delete(c.id))
		if _, kept := sizeOf(path); listed != c.isModelsPart || kept == c.isModelsPart {
			t.Errorf("%s with %s: listed %t, kept %t", c.id, c.file, listed, kept)
		}
	}
}

func TestALinkIsNotHiddenByACopyOfTheSameName(t *testing.T) {
	folder, dir := filepath.Join(rootWith(t, tinyModel()), tinyFolder), rootWith(t, shardedModel())
	must(t, os.Rename(filepath.Join(dir, tinyFolder), filepath.Join(dir, "local--org-tiny")))
	store := New(Config{DefaultDir: dir})
	id, err := store.Link(folder)
	must(t, err)
	local, _ := store.Scan().Model(id)
	if target, _ := os.Readlink(local.Dir); target != folder {
		t.Errorf("%s is served from %s", id, local.Dir)
	}
}

func TestChangedWeightsGetANewID(t *testing.T) {
	folder, store := filepath.Join(rootWith(t, tinyModel()), tinyFolder), New(Config{DefaultDir: t.TempDir()})
	link := func() cluster.ModelID {
		id, err := store.Link(folder)
		must(t, err)
		return id
	}
	before, again := link(), link()
	must(t, os.Chtimes(filepath.Join(folder, weightsFile), time.Time{}, time.Now().Add(time.Hour)))
	if after, inventory := link(), store.Scan(); again != before || after == before || inventory.Holds(before) || !inventory.Holds(after) {
		t.Errorf("the ids are %s, %s and %s, and the shelf is %+v", before, again, after, inventory.Models)
	}
}

func TestTheHubIsNotAskedForAFolder(t *testing.T) {
	hub := newMockHub(t, tinyModel(), nil)
	_, err := hub.store(t, Config{}).Card(t.Context(), localOwner+"private")
	if wantError(t, err, "names a folder"); hub.count("") > 0 {
		t.Errorf("requests: %v", hub.requests)
	}
}
