package models

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"testing"

	"exo/core/cluster"
	"exo/storage/models/internal/download"
	"exo/storage/models/internal/manifest"
	"exo/storage/models/internal/modeltest"
)

func TestEachRangeResumesWhereItStopped(t *testing.T) {
	const sent = 100
	weights, rests := modeltest.TinyModel()[modeltest.WeightsFile], make(chan string, download.ParallelRanges)
	hub := modeltest.NewHub(t, modeltest.TinyModel(), modeltest.OnWeights(download.ParallelRanges, func(w http.ResponseWriter, r *http.Request) {
		from, last := 0, len(weights)-1
		_, _ = fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-%d", &from, &last) // The last range is open.
		rests <- fmt.Sprintf("%s bytes=%d-", modeltest.WeightsFile, from+sent)
		w.Header().Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", from, last, len(weights)))
		w.WriteHeader(http.StatusPartialContent)
		_, _ = io.WriteString(w, weights[from:from+sent])
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}))
	config := Config{DefaultDir: t.TempDir()}
	first := storeOn(t, hub, config)
	first.hub.MinRangeBytes = 1000
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := first.Fetch(ctx, tinyCard, func(d cluster.Download) {
		if download.PartialBytes(manifest.File{Path: modeltest.WeightsFile, Size: int64(len(weights))}, d.Dir) == download.ParallelRanges*sent {
			cancel()
		}
	})
	if !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}

	fetchTiny(t, storeOn(t, hub, config))
	for range download.ParallelRanges {
		if rest := <-rests; hub.Count(rest) != 1 {
			t.Errorf("no request for %s among %v", rest, hub.Requests())
		}
	}
}

func TestALargeFileComesInRanges(t *testing.T) {
	hub := modeltest.NewHub(t, modeltest.TinyModel(), modeltest.OnWeights(1, badGateway))
	store := storeOn(t, hub, Config{})
	store.hub.MinRangeBytes = 1000
	if fetchTiny(t, store); hub.Count(modeltest.WeightsFile+" bytes=") != download.ParallelRanges+1 {
		t.Errorf("requests: %v", hub.Requests())
	}
}

func badGateway(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }
