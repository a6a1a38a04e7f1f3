package models

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"exo/core/cluster"
)

func peerOf(s *Store) Source {
	return Source{Peer: func(ctx context.Context, question []byte, read func(io.Reader) error) error {
		var reply bytes.Buffer
		s.Serve(ctx, question, &reply)
		return read(&reply)
	}}
}

// copyAll copies the files that a share lacks.
func copyAll(t *testing.T, transfer *Transfer, from Source, share cluster.Share) (err error) {
	for _, f := range transfer.Files {
		if share.Needs(f) && !slices.Contains(transfer.Held, f.Path) {
			err = errors.Join(err, transfer.Copy(t.Context(), f.Path, from))
		}
	}
	return err
}

func copyModel(t *testing.T, to *Store, card cluster.Card, from Source) (dir string) {
	t.Helper()
	transfer, err := to.Open(t.Context(), card, []cluster.Share{cluster.WholeModel}, from)
	must(t, err)
	must(t, errors.Join(copyAll(t, transfer, from, cluster.WholeModel), transfer.Close()))
	return transfer.Dir
}

func TestEditedSettingsAreCopiedOnlyAsIs(t *testing.T) {
	for _, edit := range []string{"\n" + tinyConfig, strings.Replace(tinyConfig, "512", "256", 1)} {
		giver := newMockHub(t, shardedModel(), nil).store(t, Config{})
		local, err := giver.Fetch(t.Context(), tinyCard, nil)
		must(t, err)
		must(t, os.WriteFile(filepath.Join(local.Dir, configFile), []byte(edit), 0o644))

		taker, from, share := New(Config{DefaultDir: t.TempDir(), Offline: true}), peerOf(giver), cluster.Share{EndLayer: 1}
		transfer, err := taker.Open(t.Context(), local.Card, []cluster.Share{share}, from)
		must(t, err)
		wantError(t, copyAll(t, transfer, from, share), "does not match its hash")
		from.AsIs = true
		must(t, errors.Join(transfer.Copy(t.Context(), configFile, from), transfer.Close()))
		if part, _ := taker.Scan().PartialModel(tinyID); !slices.Contains(part.Held, configFile) || part.Card.Layers != 2 {
			t.Errorf("the shelf has %+v", part)
		}
		// The rest comes later, and leaves the edit alone.
		wantFolder(t, copyModel(t, taker, local.Card, peerOf(giver)), with(shardedModel(), configFile, edit))
	}
}

func TestAGrownShareNeedsRoom(t *testing.T) {
	store, share := New(Config{DefaultDir: t.TempDir()}), []cluster.Share{{Edges: true}}
	store.diskSpace = func(string) (space, error) { return space{available: spareBytes + 3000}, nil }
	transfer, err := store.Open(t.Context(), cluster.Card{Model: tinyID}, share, peerOf(New(Config{DefaultDir: rootWith(t, shardedModel())})))
	must(t, err)
	must(t, transfer.Reserve(share))
	err = transfer.Reserve([]cluster.Share{cluster.WholeModel})
	if wantError(t, err, "no room"); !Failure(err).Local {
		t.Error("another source would be tried")
	}
	must(t, transfer.Close())
}

func TestAUsersOtherFilesAreNotServed(t *testing.T) {
	files := with(with(tinyModel(), "notes.txt", "private"), "credentials.json", "private")
	giver := New(Config{DefaultDir: t.TempDir()})
	id, err := giver.Link(filepath.Join(rootWith(t, files), tinyFolder))
	must(t, err)
	wantFolder(t, copyModel(t, New(Config{DefaultDir: t.TempDir()}), cluster.Card{Model: id}, peerOf(giver)), tinyModel())
	wantError(t, peerOf(giver).Peer.origin(cluster.Card{Model: id})(t.Context(), "notes.txt", 0, 1, nil), "no part of a model")
}

func TestAHungDiskEndsTheAnswer(t *testing.T) {
	root := rootWith(t, tinyModel())
	pipe := filepath.Join(root, tinyFolder, manifestFile)
	must(t, syscall.Mkfifo(pipe, 0o644))
	// While the pipe has a writer, reading it hangs.
	writer, err := os.OpenFile(pipe, os.O_RDWR, 0)
	must(t, err)
	defer func() { must(t, errors.Join(os.Remove(pipe), writer.Close())) }()
	giver := New(Config{DefaultDir: root})
	giver.diskStallLimit = 10 * time.Millisecond
	for range maxServed + 1 { // The last waits behind the others.
		_, err := peerOf(giver).Peer.listing(t.Context(), tinyCard)
		wantError(t, err, "its disk has given nothing")
	}
}

func TestASlowDiskIsWaitedFor(t *testing.T) {
	giver, answers, looks := New(Config{}), make(chan answer, 1), int64(0)
	giver.diskStallLimit = time.Millisecond
	advancing := func() int64 {
		if looks++; looks == 3*spacesPerStall {
			answers <- answer{}
		}
		return looks / (spacesPerStall - 1)
	}
	if a := giver.await(t.Context(), answers, advancing, io.Discard); a.head.Err != "" {
		t.Error(a.head.Err)
	}
}

func TestAShardIsCopiedFromAPlainFolderAndVerified(t *testing.T) {
	const second = "model-00002-of-00002.safetensors"
	root, share := rootWith(t, shardedModel()), cluster.Share{EndLayer: 1}
	peer, store := peerOf(New(Config{ReadOnlyDirs: []string{root}})), New(Config{DefaultDir: t.TempDir(), Offline: true})
	transfer, err := store.Open(t.Context(), cluster.Card{Model: tinyID}, []cluster.Share{share}, peer)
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
	if part, _ := store.Scan().PartialModel(tinyID); len(part.Held) != 4 || part.Card.EdgeBytes != 1000 {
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
