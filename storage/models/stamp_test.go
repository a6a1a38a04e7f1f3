package models

import (
	"path/filepath"
	"strings"
	"testing"

	"exo/core/cluster"
	"exo/storage/models/internal/modeltest"
)

// retrained has the tiny model's names, sizes and headers, and other numbers in one tensor.
func retrained() map[string]string {
	weights := modeltest.TinyModel()[modeltest.WeightsFile]
	return modeltest.With(modeltest.TinyModel(), modeltest.WeightsFile, weights[:len(weights)-50_000]+strings.Repeat("x", 50_000))
}

func TestPlainFoldersOfOneNameAreNotMixed(t *testing.T) {
	sender := New(Config{DefaultDir: modeltest.RootWith(t, modeltest.TinyModel())})
	card, _ := sender.Scan().Card(modeltest.TinyID)
	whole := []cluster.Share{cluster.WholeModel}

	same := New(Config{DefaultDir: modeltest.RootWith(t, modeltest.TinyModel()), Offline: true})
	_, err := same.Open(t.Context(), card, whole, Source{})
	modeltest.Must(t, err)

	own := modeltest.RootWith(t, retrained())
	other := New(Config{DefaultDir: own})
	_, err = other.Open(t.Context(), card, whole, peerOf(sender))
	modeltest.WantError(t, err, "will not replace")
	modeltest.WantFolder(t, filepath.Join(own, modeltest.TinyFolder), retrained())

	receiver := New(Config{DefaultDir: t.TempDir(), ReadOnlyDirs: []string{own}})
	_, err = receiver.Open(t.Context(), card, whole, peerOf(other))
	modeltest.WantError(t, err, "other weights")
	modeltest.WantFolder(t, copyModel(t, receiver, card, peerOf(sender)), modeltest.TinyModel())
}

func TestACopyOfAPlainFolderFollowsItsWeights(t *testing.T) {
	receiver := New(Config{DefaultDir: t.TempDir()})
	for _, files := range []map[string]string{modeltest.TinyModel(), retrained()} {
		sender := New(Config{DefaultDir: modeltest.RootWith(t, files)})
		card, _ := sender.Scan().Card(modeltest.TinyID)
		modeltest.WantFolder(t, copyModel(t, receiver, card, peerOf(sender)), files)
	}
}

func TestTheHubStandsInForAPlainFolderOnlyWithTheSameWeights(t *testing.T) {
	card := cluster.Card{Model: modeltest.TinyID, Stamp: modeltest.TinyStamp}
	_, err := storeOn(t, modeltest.NewHub(t, retrained(), nil), Config{}).Fetch(t.Context(), card, nil)
	modeltest.WantError(t, err, "other weights")
	_, err = storeOn(t, modeltest.NewHub(t, modeltest.TinyModel(), nil), Config{}).Fetch(t.Context(), card, nil)
	modeltest.Must(t, err)
}
