package models

import (
	"path/filepath"
	"strings"
	"testing"

	"exo/core/cluster"
)

// retrained has the tiny model's names, sizes and headers, and other numbers in one tensor.
func retrained() map[string]string {
	weights := tinyModel()[weightsFile]
	return with(tinyModel(), weightsFile, weights[:len(weights)-50_000]+strings.Repeat("x", 50_000))
}

func TestPlainFoldersOfOneNameAreNotMixed(t *testing.T) {
	giver := New(Config{DefaultDir: rootWith(t, tinyModel())})
	card, _ := giver.Scan().Card(tinyID)
	whole := []cluster.Share{cluster.WholeModel}

	same := New(Config{DefaultDir: rootWith(t, tinyModel()), Offline: true})
	_, err := same.Open(t.Context(), card, whole, Source{})
	must(t, err)

	own := rootWith(t, retrained())
	other := New(Config{DefaultDir: own})
	_, err = other.Open(t.Context(), card, whole, peerOf(giver))
	wantError(t, err, "will not replace")
	wantFolder(t, filepath.Join(own, tinyFolder), retrained())

	taker := New(Config{DefaultDir: t.TempDir(), ReadOnlyDirs: []string{own}})
	_, err = taker.Open(t.Context(), card, whole, peerOf(other))
	wantError(t, err, "other weights")
	wantFolder(t, copyModel(t, taker, card, peerOf(giver)), tinyModel())
}

func TestACopyOfAPlainFolderFollowsItsWeights(t *testing.T) {
	taker := New(Config{DefaultDir: t.TempDir()})
	for _, files := range []map[string]string{tinyModel(), retrained()} {
		giver := New(Config{DefaultDir: rootWith(t, files)})
		card, _ := giver.Scan().Card(tinyID)
		wantFolder(t, copyModel(t, taker, card, peerOf(giver)), files)
	}
}

func TestTheHubStandsInForAPlainFolderOnlyWithTheSameWeights(t *testing.T) {
	card := cluster.Card{Model: tinyID, Stamp: tinyStamp}
	_, err := newMockHub(t, retrained(), nil).store(t, Config{}).Fetch(t.Context(), card, nil)
	wantError(t, err, "other weights")
	_, err = newMockHub(t, tinyModel(), nil).store(t, Config{}).Fetch(t.Context(), card, nil)
	must(t, err)
}
