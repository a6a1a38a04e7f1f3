package models

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"testing"

	"exo/core/cluster"
)

func TestEachRangeResumesWhereItStopped(t *testing.T) {
	const sent = 100
	weights, rests := tinyModel()[weightsFile], make(chan string, parallelRanges)
	hub := newMockHub(t, tinyModel(), onWeights(parallelRanges, func(w http.ResponseWriter, r *http.Request) {
		from, last := 0, len(weights)-1
		_, _ = fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-%d", &from, &last) // The last range is open.
		rests <- fmt.Sprintf("%s bytes=%d-", weightsFile, from+sent)
		w.Header().Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", from, last, len(weights)))
		w.WriteHeader(http.StatusPartialContent)
		_, _ = io.WriteString(w, weights[from:from+sent])
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}))
	config := Config{DefaultDir: t.TempDir()}
	first := hub.store(t, config)
	first.hub.rangeBytes = 1000
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := first.Fetch(ctx, tinyCard, func(d cluster.Download) {
		if g, ok := readGaps(file{Path: weightsFile, Size: int64(len(weights))}, d.Dir); ok && g.bytes() == int64(len(weights)-parallelRanges*sent) {
			cancel()
		}
	})
	if !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}

	fetchTiny(t, hub.store(t, config))
	for range parallelRanges {
		if rest := <-rests; hub.count(rest) != 1 {
			t.Errorf("no request for %s among %v", rest, hub.requests)
		}
	}
}
