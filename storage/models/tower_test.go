package models

import (
	"net/http"
	"strings"
	"testing"

	"exo/core/cluster"
	"exo/core/codec"
	"exo/storage/models/internal/layout"
	"exo/storage/models/internal/modeltest"
)

const towerFile = "kimi_k26_vision.safetensors"

// parted is a model whose tower is the mock hub's repository.
var parted = cluster.Card{Model: "org/parted", Layers: 2, Bytes: 5000, EdgeBytes: 1000, TowerRepo: modeltest.TinyID}

func loneTower() map[string]string {
	return map[string]string{
		layout.ConfigFile: `{"vision_config": {"patch_size": 14}}`,
		towerFile:         modeltest.Safetensors(map[string]int64{"vision_tower.encoder.blocks.0.wqkv.weight": 300, "mm_projector.proj.0.weight": 100}),
	}
}

func TestATowerIsFetchedVerifiedAndFoundAgainWithoutTheHub(t *testing.T) {
	corrupting := false
	store := storeOn(t, modeltest.NewHub(t, modeltest.With(loneTower(), "extract.py", "pass"), func(w http.ResponseWriter, r *http.Request) bool {
		if !corrupting || !strings.HasSuffix(r.URL.Path, towerFile) {
			return false
		}
		_, _ = w.Write(make([]byte, len(loneTower()[towerFile])))
		return true
	}), Config{})
	card, size := store.WithTower(t.Context(), parted), int64(len(loneTower()[towerFile]))
	if card.Kind != cluster.MultimodalModel || card.Tower.Revision != modeltest.FirstCommit || card.Bytes != parted.Bytes+size || card.EdgeBytes != parted.EdgeBytes+size {
		t.Fatalf("got %+v with %+v", card, card.Tower)
	}

	corrupting = true
	_, err := store.Fetch(t.Context(), *card.Tower, nil)
	modeltest.WantError(t, err, "does not match its hash")
	corrupting = false
	local, err := store.Fetch(t.Context(), *card.Tower, nil)
	modeltest.Must(t, err)
	modeltest.WantFolder(t, local.Dir, loneTower())

	if offline := New(Config{DefaultDir: store.config.DefaultDir, Offline: true}); offline.WithTower(t.Context(), parted).Kind != cluster.MultimodalModel {
		t.Error("the copy on disk was not found")
	}
}

func TestATowerThatWasPutThereByHandIsCopiedBetweenNodes(t *testing.T) {
	giver := New(Config{DefaultDir: modeltest.RootWith(t, modeltest.With(loneTower(), "private.safetensors", "mine")), NoDownloads: true})
	tower := giver.WithTower(t.Context(), parted).Tower
	modeltest.WantFolder(t, copyModel(t, New(Config{DefaultDir: t.TempDir(), Offline: true}), *tower, peerOf(giver)), loneTower())
}

func TestAModelReadsOnlyTextIfItsTowerCannotBeHad(t *testing.T) {
	for name, c := range map[string]struct {
		files  map[string]string
		config Config
	}{
		"offline":          {loneTower(), Config{Offline: true}},
		"no downloads":     {loneTower(), Config{NoDownloads: true}},
		"a whole model":    {files: modeltest.TinyModel()},
		"no vision_config": {files: modeltest.With(loneTower(), layout.ConfigFile, "{}")},
		"other weights":    {files: modeltest.With(loneTower(), towerFile, modeltest.TinyModel()[modeltest.WeightsFile])},
	} {
		if card := storeOn(t, modeltest.NewHub(t, c.files, nil), c.config).WithTower(t.Context(), parted); !codec.Equal(card, parted) {
			t.Errorf("%s: got %+v", name, card)
		}
	}
}

func TestAModelsSecondCopyOfItsTowerIsNotFetched(t *testing.T) {
	local, err := storeOn(t, modeltest.NewHub(t, modeltest.With(modeltest.TinyModel(), towerFile, loneTower()[towerFile]), nil), Config{}).Fetch(t.Context(), tinyCard, nil)
	modeltest.Must(t, err)
	modeltest.WantFolder(t, local.Dir, modeltest.TinyModel())
}
