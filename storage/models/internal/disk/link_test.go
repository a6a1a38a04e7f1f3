package disk

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"exo/core/cluster"
	"exo/storage/models/internal/layout"
	"exo/storage/models/internal/manifest"
	"exo/storage/models/internal/modeltest"
)

func TestOnlyModelsAreListedAndDeleted(t *testing.T) {
	for _, c := range []struct {
		id           cluster.ModelID
		path         string
		isModelsPart bool
	}{
		{"Photos", "cat.jpg", false},
		{"project", layout.ConfigFile, false},
		{"notes/2024", "todo.txt", false},
		{"gpt2", manifest.Name, true},
		{modeltest.TinyID, layout.ConfigFile, true},
		{modeltest.TinyID, modeltest.WeightsFile + layout.PartialSuffix, true},
	} {
		r := root{dir: t.TempDir()}
		path, store := filepath.Join(r.folderOf(c.id), c.path), New(Config{DefaultDir: r.dir})
		modeltest.Must(t, os.Mkdir(r.folderOf(c.id), 0o755))
		modeltest.Must(t, os.WriteFile(path, []byte("{}"), 0o644))
		_, listed := store.Scan().PartialModel(c.id)
		modeltest.Must(t, store.Delete(c.id))
		if _, kept := modeltest.SizeOf(path); listed != c.isModelsPart || kept == c.isModelsPart {
			t.Errorf("%s with %s: listed %t, kept %t", c.id, c.path, listed, kept)
		}
	}
}

func TestALinkIsNotHiddenByACopyOfTheSameName(t *testing.T) {
	folder, dir := filepath.Join(modeltest.RootWith(t, modeltest.TinyModel()), modeltest.TinyFolder), modeltest.RootWith(t, modeltest.ShardedModel())
	modeltest.Must(t, os.Rename(filepath.Join(dir, modeltest.TinyFolder), filepath.Join(dir, "local--org-tiny")))
	store := New(Config{DefaultDir: dir})
	id, err := store.Link(folder)
	modeltest.Must(t, err)
	local, _ := store.Scan().Model(id)
	if target, _ := os.Readlink(local.Dir); target != folder {
		t.Errorf("%s is served from %s", id, local.Dir)
	}
}

func TestChangedWeightsGetANewID(t *testing.T) {
	folder, store := filepath.Join(modeltest.RootWith(t, modeltest.TinyModel()), modeltest.TinyFolder), New(Config{DefaultDir: t.TempDir()})
	link := func() cluster.ModelID {
		id, err := store.Link(folder)
		modeltest.Must(t, err)
		return id
	}
	before, again := link(), link()
	modeltest.Must(t, os.Chtimes(filepath.Join(folder, modeltest.WeightsFile), time.Time{}, time.Now().Add(time.Hour)))
	if after, inventory := link(), store.Scan(); again != before || after == before || inventory.Holds(before) || !inventory.Holds(after) {
		t.Errorf("the ids are %s, %s and %s, and the inventory is %+v", before, again, after, inventory.Models)
	}
}
