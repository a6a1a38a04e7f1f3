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
)

var tinyCard = cluster.Card{Model: tinyID, Revision: firstCommit}

func fetchTiny(t *testing.T, store *Store) {
	t.Helper()
	local, err := store.Fetch(t.Context(), tinyCard, nil)
	must(t, err)
	wantFolder(t, local.Dir, tinyModel())
}

// sendThenHang sends the first 1000 bytes of the weights, and then nothing.
func sendThenHang(w http.ResponseWriter, r *http.Request) {
	weights := tinyModel()[weightsFile]
	w.Header().Set("Content-Length", strconv.Itoa(len(weights)))
	_, _ = io.WriteString(w, weights[:1000])
	w.(http.Flusher).Flush()
	<-r.Context().Done()
}

func TestFetchTakesWhatMLXNeedsOnce(t *testing.T) {
	files := tinyModel()
	for _, name := range []string{"README.md", "pytorch_model.bin", "pytorch_model.bin.index.json", "onnx/config.json",
		"original/model.safetensors", "consolidated.safetensors", "../escape.json", "/escape.json", manifestFile} {
		files[name] = "unwanted"
	}
	hub := newMockHub(t, files, nil)
	store := hub.store(t, Config{})
	card, err := store.Card(t.Context(), tinyID)
	must(t, err)
	var last cluster.Download
	local, err := store.Fetch(t.Context(), card, func(d cluster.Download) { last = d })
	must(t, err)
	wantFolder(t, local.Dir, tinyModel())
	if last.Done != local.Bytes || last.Total != local.Bytes || last.FilesDone != 4 || last.Resumed != 0 {
		t.Errorf("the last report is %+v, of %d bytes", last, local.Bytes)
	}
	card.Stamp = tinyStamp
	if inventory := store.Scan(); !reflect.DeepEqual(local.Card, card) || !reflect.DeepEqual(inventory.Models, []cluster.LocalModel{local}) {
		t.Errorf("asked for %+v, got %+v, and the shelf has %+v", card, local, inventory)
	}
	requests := hub.count("")
	fetchTiny(t, store)
	if hub.count("") != requests || hub.count("escape") > 0 {
		t.Errorf("requests: %v", hub.requests)
	}
}

func TestEditedSettingsAreNotDownloadedAgain(t *testing.T) {
	hub := newMockHub(t, tinyModel(), nil)
	store := hub.store(t, Config{})
	model, err := store.Fetch(t.Context(), cluster.Card{Model: tinyID}, nil)
	must(t, err)
	edited := "\ufeff" + strings.Replace(tinyConfig, "512", "2048", 1)
	must(t, os.WriteFile(filepath.Join(model.Dir, configFile), []byte(edited), 0o644))

	requests := hub.count("")
	model, err = store.Fetch(t.Context(), model.Card, nil)
	must(t, err)
	if model.Card.ContextLength != 2048 || hub.count("") != requests {
		t.Errorf("got %+v after %v", model.Card, hub.requests[requests:])
	}
}

func TestACancelledFetchResumes(t *testing.T) {
	hub := newMockHub(t, tinyModel(), onWeights(1, sendThenHang))
	store := hub.store(t, Config{})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := store.Fetch(ctx, tinyCard, func(d cluster.Download) {
		if size, _ := sizeOf(filepath.Join(d.Dir, weightsFile+partialSuffix)); size == 1000 && d.Done >= size {
			cancel()
		}
	})
	if !errors.Is(err, context.Canceled) || len(store.Scan().Models) > 0 {
		t.Fatalf("got %v, and the shelf has %v", err, store.Scan().Models)
	}
	fetchTiny(t, store)
	if hub.count(weightsFile+" bytes=1000-") != 1 {
		t.Errorf("requests: %v", hub.requests)
	}
}

func TestFetchOutlastsAFaultyHub(t *testing.T) {
	for name, fault := range map[string]http.HandlerFunc{
		"stall":       sendThenHang,
		"rate limit":  func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTooManyRequests) },
		"wrong bytes": func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 1<<16)) },
		"short body":  func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, tinyModel()[weightsFile][:10]) },
		"reset":       func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hub := newMockHub(t, tinyModel(), onWeights(1, fault))
			store := hub.store(t, Config{})
			store.hub.stallLimit = time.Second
			fetchTiny(t, store)
			if hub.count(weightsFile) < 2 {
				t.Error("the fault did not strike")
			}
		})
	}
}

func TestFetchRepairsWhatItFinds(t *testing.T) {
	weights := tinyModel()[weightsFile]
	ignoreRange := func(_ http.ResponseWriter, r *http.Request) bool { r.Header.Del("Range"); return false }
	for name, c := range map[string]struct {
		found     map[string]string
		intercept interceptor
		downloads int
	}{
		"a server that ignores ranges": {map[string]string{weightsFile + partialSuffix: weights[:99]}, ignoreRange, 1},
		"an oversized partial":         {map[string]string{weightsFile + partialSuffix: weights + "x"}, nil, 1},
		"a wrong partial":              {map[string]string{weightsFile + partialSuffix: "wrong"}, nil, 2},
		"a whole partial":              {map[string]string{weightsFile + partialSuffix: weights}, nil, 0},
		"a right file":                 {map[string]string{weightsFile: weights}, nil, 0},
		"a wrong file of right size":   {map[string]string{weightsFile: strings.Repeat("x", len(weights))}, nil, 1},
	} {
		t.Run(name, func(t *testing.T) {
			hub := newMockHub(t, tinyModel(), c.intercept)
			fetchTiny(t, hub.store(t, Config{DefaultDir: rootWith(t, c.found)}))
			if got := hub.count(weightsFile); got != c.downloads {
				t.Errorf("asked for the weights %d times, want %d", got, c.downloads)
			}
		})
	}
}

func TestFetchGivesUpOnAFileThatIsAlwaysWrong(t *testing.T) {
	hub := newMockHub(t, tinyModel(), onWeights(100, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 1<<16)) }))
	store := hub.store(t, Config{})
	_, err := store.Fetch(t.Context(), tinyCard, nil)
	wantError(t, err, "does not match")
	if hub.count(weightsFile) != fileTries || len(store.Scan().Models) > 0 {
		t.Errorf("tried %d times, and the shelf has %v", hub.count(weightsFile), store.Scan().Models)
	}
}

func TestTheTokenStaysWithTheHub(t *testing.T) {
	expecting := func(want string, next interceptor) interceptor {
		return func(w http.ResponseWriter, r *http.Request) bool {
			if got := r.Header.Get("Authorization"); got != want {
				t.Errorf("%s got credentials %q, want %q", r.URL, got, want)
			}
			return next != nil && next(w, r)
		}
	}
	cdn := newMockHub(t, tinyModel(), expecting("", nil))
	hub := newMockHub(t, tinyModel(), expecting("Bearer secret", onWeights(1, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, cdn.URL+r.URL.Path, http.StatusFound)
	})))
	fetchTiny(t, hub.store(t, Config{Token: "secret\n"}))
	if cdn.count(weightsFile) != 1 {
		t.Error("the redirect was not followed")
	}
}

func TestAMirrorThatKnowsOnlyTheBranch(t *testing.T) {
	hub := newMockHub(t, tinyModel(), func(w http.ResponseWriter, r *http.Request) bool {
		unsupported := strings.Contains(r.URL.Path, firstCommit) || strings.Contains(r.URL.Path, "/revision/")
		return unsupported && refusing(404, "")(w, r)
	})
	store := hub.store(t, Config{})
	if card, err := store.Card(t.Context(), tinyID); err != nil || card.Revision != firstCommit {
		t.Errorf("got %+v, %v", card, err)
	}
	_, err := store.Fetch(t.Context(), cluster.Card{Model: tinyID, Revision: secondCommit}, nil)
	wantError(t, err, "no longer has commit")
	fetchTiny(t, store)
}

func TestAnotherCommitReplacesOnlyWhatDiffers(t *testing.T) {
	hub := newMockHub(t, tinyModel(), nil)
	store := hub.store(t, Config{})
	fetchTiny(t, store)
	hub.mu.Lock()
	hub.commit, hub.files = secondCommit, shardedModel()
	hub.mu.Unlock()
	local, err := store.Fetch(t.Context(), cluster.Card{Model: tinyID, Revision: secondCommit}, nil)
	must(t, err)
	wantFolder(t, local.Dir, shardedModel())
	if local.Card.Revision != secondCommit || hub.count(configFile) != 1 {
		t.Errorf("got %+v after %v", local, hub.requests)
	}
}

func TestNodesThatShareAFolderDownloadOnce(t *testing.T) {
	hub, dir := newMockHub(t, tinyModel(), nil), t.TempDir()
	var nodes sync.WaitGroup
	for range 4 {
		nodes.Go(func() {
			if _, err := hub.store(t, Config{DefaultDir: dir}).Fetch(t.Context(), tinyCard, nil); err != nil {
				t.Error(err)
			}
		})
	}
	nodes.Wait()
	wantFolder(t, filepath.Join(dir, tinyFolder), tinyModel())
	if hub.count(weightsFile) != 1 {
		t.Errorf("requests: %v", hub.requests)
	}
}

func TestSpaceIsCheckedFirst(t *testing.T) {
	hub, spare := newMockHub(t, tinyModel(), nil), t.TempDir()
	store := hub.store(t, Config{Dirs: []string{spare}})
	free := map[string]int64{spare: 2e6}
	store.diskSpace = func(dir string) (space, error) { return space{available: free[dir]}, nil }
	_, err := store.Fetch(t.Context(), tinyCard, nil)
	wantError(t, err, spare+" needs 67 MB and has 2 MB free")

	free[spare] = 1e9
	fetchTiny(t, store)
	if _, err := os.Stat(store.config.DefaultDir); err == nil {
		t.Error("the full disk was written to")
	}
}

func TestTheHubsWaitIsHonouredWithinALimit(t *testing.T) {
	for want, header := range map[time.Duration]http.Header{
		42 * time.Second: {"Ratelimit": {`"api";r=0;t=42`}},
		7 * time.Second:  {"Retry-After": {"7"}},
		maxRateWait:      {"Retry-After": {"86400"}},
	} {
		if got := askedWait(&statusError{http.StatusTooManyRequests, header}); got != want {
			t.Errorf("%v: waits %v, want %v", header, got, want)
		}
	}
}

func TestSpeedIsThatOfTheLastMoments(t *testing.T) {
	var meter speedometer
	now, speed := time.Now(), int64(0)
	for _, phase := range []struct{ from, perSecond int64 }{{1e9, 500}, {2e9, 0}, {0, 20}} {
		for i := range int64(speedSamples) {
			now = now.Add(time.Second)
			speed = meter.observe(now, phase.from+i*phase.perSecond)
		}
		if speed != phase.perSecond {
			t.Errorf("measured %d bytes a second, want %d", speed, phase.perSecond)
		}
	}
}
