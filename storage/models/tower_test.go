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

// towerless is a model whose tower is the mock hub's repository.
var towerless = cluster.Card{Model: "org/parted", Layers: 2, Bytes: 5000, EdgeBytes: 1000, TowerRepo: modeltest.TinyID}

func towerRepo() map[string]string {
	return map[string]string{
		layout.ConfigFile: `{"vision_config": {"patch_size": 14}}`,
		towerFile:         modeltest.Safetensors(map[string]int64{"vision_tower.encoder.blocks.0.wqkv.weight": 300, "mm_projector.proj.0.weight": 100}),
	}
}

func TestATowerIsFetchedVerifiedAndFoundAgainWithoutTheHub(t *testing.T) {
	corrupting := false
	store := storeOn(t, modeltest.NewHub(t, modeltest.With(towerRepo(), "extract.py", "pass"), func(w http.ResponseWriter, r *http.Request) bool {
		if !corrupting || !strings.HasSuffix(r.URL.Path, towerFile) {
			return false
		}
		_, _ = w.Write(make([]byte, len(towerRepo()[towerFile])))
		return true
	}), Config{})
	card, size := store.WithTower(t.Context(), towerless), int64(len(towerRepo()[towerFile]))
	if card.Kind != cluster.MultimodalModel || card.Tower.Revision != modeltest.FirstCommit || card.Bytes != towerless.Bytes+size || card.EdgeBytes != towerless.EdgeBytes+size {
		t.Fatalf("got %+v with %+v", card, card.Tower)
	}

	corrupting = true
	_, err := store.Fetch(t.Context(), *card.Tower, nil)
	modeltest.WantError(t, err, "does not match its hash")
	corrupting = false
	local, err := store.Fetch(t.Context(), *card.Tower, nil)
	modeltest.Must(t, err)
	modeltest.WantFolder(t, local.Dir, towerRepo())

	if offline := New(Config{DefaultDir: store.config.DefaultDir, Offline: true}); offline.WithTower(t.Context(), towerless).Kind != cluster.MultimodalModel {
		t.Error("the copy on disk was not found")
	}
}

func TestATowerThatWasPutThereByHandIsCopiedBetweenNodes(t *testing.T) {
	sender := New(Config{DefaultDir: modeltest.RootWith(t, modeltest.With(towerRepo(), "private.safetensors", "mine")), NoDownloads: true})
	tower := sender.WithTower(t.Context(), towerless).Tower
	modeltest.WantFolder(t, copyModel(t, New(Config{DefaultDir: t.TempDir(), Offline: true}), *tower, peerOf(sender)), towerRepo())
}

func TestAModelIsTextOnlyIfItsTowerIsUnavailable(t *testing.T) {
	for name, c := range map[string]struct {
		files  map[string]string
		config Config
	}{
		"offline":          {towerRepo(), Config{Offline: true}},
		"no downloads":     {towerRepo(), Config{NoDownloads: true}},
		"a whole model":    {files: modeltest.TinyModel()},
		"no vision_config": {files: modeltest.With(towerRepo(), layout.ConfigFile, "{}")},
		"other weights":    {files: modeltest.With(towerRepo(), towerFile, modeltest.TinyModel()[modeltest.WeightsFile])},
	} {
		if card := storeOn(t, modeltest.NewHub(t, c.files, nil), c.config).WithTower(t.Context(), towerless); !codec.Equal(card, towerless) {
			t.Errorf("%s: got %+v", name, card)
		}
	}
}

func TestAModelsSecondCopyOfItsTowerIsNotFetched(t *testing.T) {
	local, err := storeOn(t, modeltest.NewHub(t, modeltest.With(modeltest.TinyModel(), towerFile, towerRepo()[towerFile]), nil), Config{}).Fetch(t.Context(), tinyCard, nil)
	modeltest.Must(t, err)
	modeltest.WantFolder(t, local.Dir, modeltest.TinyModel())
}
