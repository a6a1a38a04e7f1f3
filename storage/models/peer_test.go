package models

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"exo/core/cluster"
	"exo/storage/models/internal/disk"
	"exo/storage/models/internal/layout"
	"exo/storage/models/internal/manifest"
	"exo/storage/models/internal/modeltest"
)

func TestEditedSettingsAreCopiedOnlyAsIs(t *testing.T) {
	for _, edit := range []string{"\n" + modeltest.TinyConfig, strings.Replace(modeltest.TinyConfig, "512", "256", 1)} {
		sender := storeOn(t, modeltest.NewHub(t, modeltest.ShardedModel(), nil), Config{})
		local, err := sender.Fetch(t.Context(), tinyCard, nil)
		modeltest.Must(t, err)
		modeltest.Must(t, os.WriteFile(filepath.Join(local.Dir, layout.ConfigFile), []byte(edit), 0o644))

		receiver, from, share := New(Config{DefaultDir: t.TempDir(), Offline: true}), peerOf(sender), cluster.Share{EndLayer: 1}
		transfer, err := receiver.Open(t.Context(), local.Card, []cluster.Share{share}, from)
		modeltest.Must(t, err)
		modeltest.WantError(t, copyAll(t, transfer, from, share), "does not match its hash")
		from.AsIs = true
		modeltest.Must(t, errors.Join(transfer.Copy(t.Context(), layout.ConfigFile, from), transfer.Close()))
		if part, _ := receiver.Scan().PartialModel(modeltest.TinyID); !slices.Contains(part.Held, layout.ConfigFile) || part.Card.Layers != 2 {
			t.Errorf("the inventory has %+v", part)
		}
		// The rest comes later, and leaves the edit alone.
		modeltest.WantFolder(t, copyModel(t, receiver, local.Card, peerOf(sender)), modeltest.With(modeltest.ShardedModel(), layout.ConfigFile, edit))
	}
}

func TestAGrownShareNeedsDiskSpace(t *testing.T) {
	store, share := New(Config{DefaultDir: t.TempDir()}), []cluster.Share{{Edges: true}}
	store.disk.Space = func(string) (disk.Space, error) { return disk.Space{Available: 64<<20 + 3000}, nil }
	transfer, err := store.Open(t.Context(), cluster.Card{Model: modeltest.TinyID}, share, peerOf(New(Config{DefaultDir: modeltest.RootWith(t, modeltest.ShardedModel())})))
	modeltest.Must(t, err)
	modeltest.Must(t, transfer.Reserve(share))
	err = transfer.Reserve([]cluster.Share{cluster.WholeModel})
	if modeltest.WantError(t, err, "no room"); !Failure(err).Local {
		t.Error("another source would be tried")
	}
	modeltest.Must(t, transfer.Close())
}

func TestAUsersOtherFilesAreNotServed(t *testing.T) {
	files := modeltest.With(modeltest.With(modeltest.TinyModel(), "notes.txt", "private"), "credentials.json", "private")
	sender := New(Config{DefaultDir: t.TempDir()})
	id, err := sender.Link(filepath.Join(modeltest.RootWith(t, files), modeltest.TinyFolder))
	modeltest.Must(t, err)
	modeltest.WantFolder(t, copyModel(t, New(Config{DefaultDir: t.TempDir()}), cluster.Card{Model: id}, peerOf(sender)), modeltest.TinyModel())
	modeltest.WantError(t, peerOf(sender).Peer.Download(t.Context(), cluster.Card{Model: id}, manifest.File{Path: "notes.txt", Size: 1}, t.TempDir(), false), "no part of a model")
}

func TestAShardIsCopiedFromAPlainFolderAndVerified(t *testing.T) {
	const second = "model-00002-of-00002.safetensors"
	root, share := modeltest.RootWith(t, modeltest.ShardedModel()), cluster.Share{EndLayer: 1}
	peer, store := peerOf(New(Config{ReadOnlyDirs: []string{root}})), New(Config{DefaultDir: t.TempDir(), Offline: true})
	transfer, err := store.Open(t.Context(), cluster.Card{Model: modeltest.TinyID}, []cluster.Share{share}, peer)
	modeltest.Must(t, err)
	for _, content := range []string{strings.Repeat("x", 5000), modeltest.ShardedModel()[second]} {
		modeltest.Must(t, os.WriteFile(filepath.Join(root, modeltest.TinyFolder, second), []byte(content), 0o644))
		if err = transfer.Copy(t.Context(), second, peer); (err == nil) == (content[0] == 'x') {
			t.Fatalf("copying gave %v", err)
		}
	}
	for _, f := range transfer.Files {
		if share.Needs(f) && f.Path != second {
			modeltest.Must(t, transfer.Copy(t.Context(), f.Path, peer))
		}
	}
	modeltest.Must(t, transfer.Close())
	modeltest.WantFolder(t, transfer.Dir, modeltest.Without(modeltest.ShardedModel(), "model-00001-of-00002.safetensors"))
	if part, _ := store.Scan().PartialModel(modeltest.TinyID); len(part.Held) != 4 || part.Card.EdgeBytes != 1000 {
		t.Errorf("the inventory has %+v", part)
	}
}
