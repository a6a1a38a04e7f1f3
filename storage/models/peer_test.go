package models

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"exo/core/wire"
)

func peerOf(s *Store) Source {
	return Source{Peer: func(ctx context.Context, question []byte, read func(io.Reader) error) error {
		var reply bytes.Buffer
		s.Serve(ctx, question, &reply)
		return read(&reply)
	}}
}

func TestAShardIsCopiedFromAPlainFolderAndVerified(t *testing.T) {
	const second = "model-00002-of-00002.safetensors"
	root, share := rootWith(t, shardedModel()), wire.Share{EndLayer: 1}
	peer, store := peerOf(New(Config{ReadOnlyDirs: []string{root}})), New(Config{DefaultDir: t.TempDir(), Offline: true})
	transfer, err := store.Open(t.Context(), wire.Card{Model: tinyID}, []wire.Share{share}, peer)
	must(t, err)
	for _, content := range []string{strings.Repeat("x", 5000), shardedModel()[second]} {
		must(t, os.WriteFile(filepath.Join(root, tinyFolder, second), []byte(content), 0o644))
		if err = transfer.Copy(t.Context(), second, peer); (err == nil) == (content[0] == 'x') {
			t.Fatalf("copying gave %v", err)
		}
	}
	for _, f := range transfer.Files {
		if share.Needs(f) && f.Path != second {
			must(t, transfer.Copy(t.Context(), f.Path, peer))
		}
	}
	must(t, transfer.Close())
	wantFolder(t, transfer.Dir, without(shardedModel(), "model-00001-of-00002.safetensors"))
	if part, _ := store.Scan().Part(tinyID); len(part.Held) != 4 || part.Card.EdgeBytes != 1000 {
		t.Errorf("the shelf has %+v", part)
	}
	wantError(t, peer.Peer.origin(tinyCard)(t.Context(), "../other.json", 0, 1, nil), "no part of a model")
}

func TestALargeFileComesInRanges(t *testing.T) {
	hub := newMockHub(t, tinyModel(), onWeights(1, badGateway))
	store := hub.store(t, Config{})
	store.hub.rangeBytes = 1000
	if fetchTiny(t, store); hub.count(weightsFile+" bytes=") != parallelRanges+1 {
		t.Errorf("requests: %v", hub.requests)
	}
}

func badGateway(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }

func TestFoldersAndTheHubsCacheAreUsedInPlace(t *testing.T) {
	folder, cache := filepath.Join(rootWith(t, tinyModel()), tinyFolder), t.TempDir()
	repo := filepath.Join(cache, hubCachePrefix+tinyFolder)
	must(t, errors.Join(os.MkdirAll(repo+"/refs", 0o755), os.MkdirAll(repo+"/snapshots", 0o755),
		os.WriteFile(repo+"/refs/main", []byte(firstCommit), 0o644), os.Symlink(folder, repo+"/snapshots/"+firstCommit)))
	store := New(Config{DefaultDir: t.TempDir(), HubCache: cache, Offline: true})
	id, err := store.Link(folder)
	must(t, err)
	if card, _ := store.Scan().Card(tinyID); card.Revision != firstCommit || !strings.HasPrefix(string(id), "local/org-tiny-") || !store.Scan().Holds(id) {
		t.Errorf("linked as %s, and the shelf is %+v", id, store.Scan())
	}
}
