package disk

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"exo/storage/models/internal/layout"
	"exo/storage/models/internal/manifest"
	"exo/storage/models/internal/modeltest"
)

func TestWhichFoldersAreComplete(t *testing.T) {
	const lastShard = "model-00002-of-00002.safetensors"
	for name, c := range map[string]struct {
		files    map[string]string
		complete bool
	}{
		"sharded":            {modeltest.ShardedModel(), true},
		"no index":           {modeltest.Without(modeltest.ShardedModel(), layout.IndexFile), true},
		"stale index":        {modeltest.With(modeltest.TinyModel(), layout.IndexFile, modeltest.ShardedModel()[layout.IndexFile]), true},
		"stray partial":      {modeltest.With(modeltest.TinyModel(), "model.onnx.partial", ""), true},
		"unfinished":         {modeltest.With(modeltest.TinyModel(), "tokenizer_config.json.partial", ""), false},
		"no tokenizer":       {modeltest.Without(modeltest.TinyModel(), "tokenizer.json"), false},
		"no shard":           {modeltest.Without(modeltest.ShardedModel(), lastShard), false},
		"no shard nor index": {modeltest.Without(modeltest.ShardedModel(), lastShard, layout.IndexFile), false},
		"short shard":        {modeltest.With(modeltest.ShardedModel(), lastShard, modeltest.ShardedModel()[lastShard][:3000]), false},
		"newer manifest":     {modeltest.With(modeltest.TinyModel(), manifest.Name, `{"format": 2, "files": 0}`), false},
	} {
		inventory := New(Config{DefaultDir: modeltest.RootWith(t, c.files)}).Scan()
		if (len(inventory.Models) == 1) != c.complete || inventory.DiskTotal == 0 {
			t.Errorf("%s: %+v", name, inventory)
		}
	}
}

func TestScanPrefersReadOnlyCopiesAndNoticesChanges(t *testing.T) {
	writable, readOnly := modeltest.RootWith(t, modeltest.TinyModel()), modeltest.RootWith(t, modeltest.TinyModel())
	store := New(Config{DefaultDir: writable, Dirs: []string{readOnly}, ReadOnlyDirs: []string{readOnly}})
	if models := store.Scan().Models; len(models) != 1 || !models[0].ReadOnly {
		t.Errorf("found %+v", models)
	}
	modeltest.Must(t, os.Truncate(filepath.Join(readOnly, modeltest.TinyFolder, modeltest.WeightsFile), 100))
	if models := store.Scan().Models; len(models) != 1 || models[0].Dir != filepath.Join(writable, modeltest.TinyFolder) {
		t.Errorf("found %+v", models)
	}
}

func TestFoldersAndTheHubsCacheAreUsedInPlace(t *testing.T) {
	folder, cache := filepath.Join(modeltest.RootWith(t, modeltest.TinyModel()), modeltest.TinyFolder), t.TempDir()
	repo := filepath.Join(cache, hubCachePrefix+modeltest.TinyFolder)
	modeltest.Must(t, errors.Join(os.MkdirAll(repo+"/refs", 0o755), os.MkdirAll(repo+"/snapshots", 0o755),
		os.WriteFile(repo+"/refs/main", []byte(modeltest.FirstCommit), 0o644), os.Symlink(folder, repo+"/snapshots/"+modeltest.FirstCommit)))
	store := New(Config{DefaultDir: t.TempDir(), HubCache: cache})
	id, err := store.Link(folder)
	modeltest.Must(t, err)
	if card, _ := store.Scan().Card(modeltest.TinyID); card.Revision != modeltest.FirstCommit || !strings.HasPrefix(string(id), "local/org-tiny-") || !store.Scan().Holds(id) {
		t.Errorf("linked as %s, and the inventory is %+v", id, store.Scan())
	}
}
