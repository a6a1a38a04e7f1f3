package models

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"exo/core/cluster"
	"exo/storage/models/internal/disk"
	"exo/storage/models/internal/layout"
	"exo/storage/models/internal/manifest"
	"exo/storage/models/internal/modeltest"
)

// sendThenHang sends the first 1000 bytes of the weights, and then nothing.
func sendThenHang(w http.ResponseWriter, r *http.Request) {
	weights := modeltest.TinyModel()[modeltest.WeightsFile]
	w.Header().Set("Content-Length", strconv.Itoa(len(weights)))
	_, _ = io.WriteString(w, weights[:1000])
	w.(http.Flusher).Flush()
	<-r.Context().Done()
}

func TestFetchTakesWhatMLXNeedsOnce(t *testing.T) {
	files := modeltest.TinyModel()
	for _, name := range []string{"README.md", "pytorch_model.bin", "pytorch_model.bin.index.json", "onnx/config.json",
		"original/model.safetensors", "consolidated.safetensors", "../escape.json", "/escape.json", manifest.Name} {
		files[name] = "unwanted"
	}
	hub := modeltest.NewHub(t, files, nil)
	store := storeOn(t, hub, Config{})
	card, err := store.Card(t.Context(), modeltest.TinyID)
	modeltest.Must(t, err)
	var last cluster.Download
	local, err := store.Fetch(t.Context(), card, func(d cluster.Download) { last = d })
	modeltest.Must(t, err)
	modeltest.WantFolder(t, local.Dir, modeltest.TinyModel())
	if last.Done != local.Bytes || last.Total != local.Bytes || last.FilesDone != 4 || last.Resumed != 0 {
		t.Errorf("the last report is %+v, of %d bytes", last, local.Bytes)
	}
	card.Stamp = modeltest.TinyStamp
	if inventory := store.Scan(); !reflect.DeepEqual(local.Card, card) || !reflect.DeepEqual(inventory.Models, []cluster.LocalModel{local}) {
		t.Errorf("asked for %+v, got %+v, and the inventory has %+v", card, local, inventory)
	}
	requests := hub.Count("")
	fetchTiny(t, store)
	if hub.Count("") != requests || hub.Count("escape") > 0 {
		t.Errorf("requests: %v", hub.Requests())
	}
}

func TestEditedSettingsAreNotDownloadedAgain(t *testing.T) {
	hub := modeltest.NewHub(t, modeltest.TinyModel(), nil)
	store := storeOn(t, hub, Config{})
	model, err := store.Fetch(t.Context(), cluster.Card{Model: modeltest.TinyID}, nil)
	modeltest.Must(t, err)
	edited := "\ufeff" + strings.Replace(modeltest.TinyConfig, "512", "2048", 1)
	modeltest.Must(t, os.WriteFile(filepath.Join(model.Dir, layout.ConfigFile), []byte(edited), 0o644))

	requests := hub.Count("")
	model, err = store.Fetch(t.Context(), model.Card, nil)
	modeltest.Must(t, err)
	if model.Card.ContextLength != 2048 || hub.Count("") != requests {
		t.Errorf("got %+v after %v", model.Card, hub.Requests()[requests:])
	}
}

func TestACancelledFetchResumes(t *testing.T) {
	hub := modeltest.NewHub(t, modeltest.TinyModel(), modeltest.OnWeights(1, sendThenHang))
	store := storeOn(t, hub, Config{})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := store.Fetch(ctx, tinyCard, func(d cluster.Download) {
		if size, _ := modeltest.SizeOf(filepath.Join(d.Dir, modeltest.WeightsFile+layout.PartialSuffix)); size == 1000 && d.Done >= size {
			cancel()
		}
	})
	if !errors.Is(err, context.Canceled) || len(store.Scan().Models) > 0 {
		t.Fatalf("got %v, and the inventory has %v", err, store.Scan().Models)
	}
	fetchTiny(t, store)
	if hub.Count(modeltest.WeightsFile+" bytes=1000-") != 1 {
		t.Errorf("requests: %v", hub.Requests())
	}
}

func TestFetchSurvivesAFaultyHub(t *testing.T) {
	for name, fault := range map[string]http.HandlerFunc{
		"stall":       sendThenHang,
		"rate limit":  func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTooManyRequests) },
		"wrong bytes": func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 1<<16)) },
		"short body": func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, modeltest.TinyModel()[modeltest.WeightsFile][:10])
		},
		"reset": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hub := modeltest.NewHub(t, modeltest.TinyModel(), modeltest.OnWeights(1, fault))
			store := storeOn(t, hub, Config{})
			store.hub.StallLimit = time.Second
			fetchTiny(t, store)
			if hub.Count(modeltest.WeightsFile) < 2 {
				t.Error("the fault did not strike")
			}
		})
	}
}

func TestFetchRepairsWhatItFinds(t *testing.T) {
	weights := modeltest.TinyModel()[modeltest.WeightsFile]
	ignoreRange := func(_ http.ResponseWriter, r *http.Request) bool { r.Header.Del("Range"); return false }
	for name, c := range map[string]struct {
		found     map[string]string
		intercept modeltest.Interceptor
		downloads int
	}{
		"a server that ignores ranges": {map[string]string{modeltest.WeightsFile + layout.PartialSuffix: weights[:99]}, ignoreRange, 1},
		"an oversized partial":         {map[string]string{modeltest.WeightsFile + layout.PartialSuffix: weights + "x"}, nil, 1},
		"a wrong partial":              {map[string]string{modeltest.WeightsFile + layout.PartialSuffix: "wrong"}, nil, 2},
		"a whole partial":              {map[string]string{modeltest.WeightsFile + layout.PartialSuffix: weights}, nil, 0},
		"a right file":                 {map[string]string{modeltest.WeightsFile: weights}, nil, 0},
		"a wrong file of right size":   {map[string]string{modeltest.WeightsFile: strings.Repeat("x", len(weights))}, nil, 1},
	} {
		t.Run(name, func(t *testing.T) {
			hub := modeltest.NewHub(t, modeltest.TinyModel(), c.intercept)
			fetchTiny(t, storeOn(t, hub, Config{DefaultDir: modeltest.RootWith(t, c.found)}))
			if got := hub.Count(modeltest.WeightsFile); got != c.downloads {
				t.Errorf("asked for the weights %d times, want %d", got, c.downloads)
			}
		})
	}
}

func TestFetchGivesUpOnAFileThatIsAlwaysWrong(t *testing.T) {
	hub := modeltest.NewHub(t, modeltest.TinyModel(), modeltest.OnWeights(100, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 1<<16)) }))
	store := storeOn(t, hub, Config{})
	_, err := store.Fetch(t.Context(), tinyCard, nil)
	modeltest.WantError(t, err, "does not match")
	if hub.Count(modeltest.WeightsFile) != 5 || len(store.Scan().Models) > 0 {
		t.Errorf("tried %d times, and the inventory has %v", hub.Count(modeltest.WeightsFile), store.Scan().Models)
	}
}

func TestTheTokenStaysWithTheHub(t *testing.T) {
	expecting := func(want string, next modeltest.Interceptor) modeltest.Interceptor {
		return func(w http.ResponseWriter, r *http.Request) bool {
			if got := r.Header.Get("Authorization"); got != want {
				t.Errorf("%s got credentials %q, want %q", r.URL, got, want)
			}
			return next != nil && next(w, r)
		}
	}
	cdn := modeltest.NewHub(t, modeltest.TinyModel(), expecting("", nil))
	hub := modeltest.NewHub(t, modeltest.TinyModel(), expecting("Bearer secret", modeltest.OnWeights(1, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, cdn.URL+r.URL.Path, http.StatusFound)
	})))
	fetchTiny(t, storeOn(t, hub, Config{Token: "secret\n"}))
	if cdn.Count(modeltest.WeightsFile) != 1 {
		t.Error("the redirect was not followed")
	}
}

func TestAMirrorThatKnowsOnlyTheBranch(t *testing.T) {
	hub := modeltest.NewHub(t, modeltest.TinyModel(), func(w http.ResponseWriter, r *http.Request) bool {
		unsupported := strings.Contains(r.URL.Path, modeltest.FirstCommit) || strings.Contains(r.URL.Path, "/revision/")
		return unsupported && modeltest.Refusing(404, "")(w, r)
	})
	store := storeOn(t, hub, Config{})
	if card, err := store.Card(t.Context(), modeltest.TinyID); err != nil || card.Revision != modeltest.FirstCommit {
		t.Errorf("got %+v, %v", card, err)
	}
	_, err := store.Fetch(t.Context(), cluster.Card{Model: modeltest.TinyID, Revision: modeltest.SecondCommit}, nil)
	modeltest.WantError(t, err, "no longer has commit")
	fetchTiny(t, store)
}

func TestAnotherCommitReplacesOnlyWhatDiffers(t *testing.T) {
	hub := modeltest.NewHub(t, modeltest.TinyModel(), nil)
	store := storeOn(t, hub, Config{})
	fetchTiny(t, store)
	hub.Push(modeltest.SecondCommit, modeltest.ShardedModel())
	local, err := store.Fetch(t.Context(), cluster.Card{Model: modeltest.TinyID, Revision: modeltest.SecondCommit}, nil)
	modeltest.Must(t, err)
	modeltest.WantFolder(t, local.Dir, modeltest.ShardedModel())
	if local.Card.Revision != modeltest.SecondCommit || hub.Count(layout.ConfigFile) != 1 {
		t.Errorf("got %+v after %v", local, hub.Requests())
	}
}

func TestNodesThatShareAFolderDownloadOnce(t *testing.T) {
	hub, dir := modeltest.NewHub(t, modeltest.TinyModel(), nil), t.TempDir()
	var nodes sync.WaitGroup
	for range 4 {
		nodes.Go(func() {
			if _, err := storeOn(t, hub, Config{DefaultDir: dir}).Fetch(t.Context(), tinyCard, nil); err != nil {
				t.Error(err)
			}
		})
	}
	nodes.Wait()
	modeltest.WantFolder(t, filepath.Join(dir, modeltest.TinyFolder), modeltest.TinyModel())
	if hub.Count(modeltest.WeightsFile) != 1 {
		t.Errorf("requests: %v", hub.Requests())
	}
}

func TestSpaceIsCheckedFirst(t *testing.T) {
	hub, spare := modeltest.NewHub(t, modeltest.TinyModel(), nil), t.TempDir()
	store := storeOn(t, hub, Config{Dirs: []string{spare}})
	free := map[string]int64{spare: 2e6}
	store.disk.Space = func(dir string) (disk.Space, error) { return disk.Space{Available: free[dir]}, nil }
	_, err := store.Fetch(t.Context(), tinyCard, nil)
	modeltest.WantError(t, err, spare+" needs 67 MB and has 2 MB free")

	free[spare] = 1e9
	fetchTiny(t, store)
	if _, err := os.Stat(store.config.DefaultDir); err == nil {
		t.Error("the full disk was written to")
	}
}
