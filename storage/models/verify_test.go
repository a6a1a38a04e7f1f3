package models

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"exo/core/cluster"
)

const tinyTemplate = `{# {% if #}{%- for m in messages %}{{ "{% for '" + m.content }}{% endfor -%}assistant:`

func withSettings() map[string]string {
	return with(with(tinyModel(), tokenizerFile, `{"eos_token": "</s>"}`), templateFile, tinyTemplate)
}

func flipped(content string, at int) string {
	return content[:at] + string([]byte{content[at] ^ 1}) + content[at+1:]
}

var spoiltWeights = flipped(tinyModel()[weightsFile], 40_000)

// overwrite changes a file and sets its date back. It repeats that until the clock of the file system has moved.
func overwrite(t *testing.T, dir, name, content string) {
	t.Helper()
	f := file{Path: name}
	info, err := os.Stat(f.in(dir))
	must(t, err)
	before, _, _ := stateOf(f, dir)
	for state := before; state == before; state, _, _ = stateOf(f, dir) {
		must(t, errors.Join(os.WriteFile(f.in(dir), []byte(content), 0o644), os.Chtimes(f.in(dir), time.Time{}, info.ModTime())))
	}
}

// decay changes a file behind the back of the store, which still has a verdict from an earlier run.
func decay(t *testing.T, s *Store, dir, name, content string) {
	t.Helper()
	overwrite(t, dir, name, content)
	f, _ := source{files: expectedIn(dir)}.find(name)
	state, _, _ := stateOf(f, dir)
	s.verdicts.set(dir, name, verdict{State: state})
}

func fetched(t *testing.T, files map[string]string) (hub *mockHub, store *Store, dir string) {
	t.Helper()
	hub = newMockHub(t, files, nil)
	store = hub.store(t, Config{VerdictsDir: t.TempDir()})
	local, err := store.Fetch(t.Context(), tinyCard, nil)
	must(t, err)
	return hub, store, local.Dir
}

func wantDamage(t *testing.T, s *Store, name, reason string) {
	t.Helper()
	inventory := s.Scan()
	part, _ := inventory.PartialModel(tinyID)
	if len(inventory.Damage) != 1 || inventory.Damage[0].Path != name || !strings.Contains(inventory.Damage[0].Reason, reason) ||
		inventory.Holds(tinyID) || slices.Contains(part.Held, name) {
		t.Fatalf("the shelf is %+v", inventory)
	}
}

func TestDamageIsNamedAndOnlyThatFileIsFetchedAgain(t *testing.T) {
	weights := tinyModel()[weightsFile]
	for name, c := range map[string]struct {
		file, content, reason string
		seenByScan            bool
	}{
		"a bit of the weights": {weightsFile, spoiltWeights, "does not match its hash", false},
		"a bit of a header":    {weightsFile, flipped(weights, 8), "does not match its hash", true},
		"weights cut short":    {weightsFile, weights[:100], "has 100 bytes", true},
		"a tokenizer":          {"tokenizer.json", "[]", "does not match its hash", false},
		"settings cut short":   {tokenizerFile, `{"eos`, "not valid JSON", true},
		"settings zeroed":      {configFile, strings.Repeat("\x00", len(tinyConfig)), "not valid JSON", true},
		"a template cut short": {templateFile, tinyTemplate[:35], "ends inside", true},
		"settings emptied":     {tokenizerFile, "", "is empty", true},
	} {
		t.Run(name, func(t *testing.T) {
			hub, store, dir := fetched(t, withSettings())
			overwrite(t, dir, c.file, c.content)
			if c.seenByScan {
				wantDamage(t, store, c.file, c.reason)
			}

			config := store.config
			config.Offline = true
			_, err := New(config).Fetch(t.Context(), tinyCard, nil)
			wantError(t, err, filepath.Join(dir, c.file)+" is damaged")
			wantDamage(t, New(config), c.file, c.reason) // A restart does not forget it.

			requests := hub.count("")
			_, err = store.Fetch(t.Context(), tinyCard, nil)
			must(t, err)
			wantFolder(t, dir, with(withSettings(), c.file+damagedSuffix, c.content))
			if inventory := store.Scan(); hub.count("") != requests+1 || !inventory.Holds(tinyID) || len(inventory.Damage) > 0 {
				t.Errorf("after %v, the shelf is %+v", hub.requests[requests:], inventory)
			}
		})
	}
}

func TestARepairLeavesEditsAloneAndACorrectedEditNeedsNoRepair(t *testing.T) {
	_, store, dir := fetched(t, withSettings())
	overwrite(t, dir, tokenizerFile, `{"eos_token": "<end>",}`)
	wantDamage(t, store, tokenizerFile, "not valid JSON")
	edit := "\ufeff{\"eos_token\": \"<end>\",\r\n\"limit\": Infinity}"
	if overwrite(t, dir, tokenizerFile, edit); !store.Scan().Holds(tinyID) {
		t.Fatalf("the shelf is %+v", store.Scan())
	}

	overwrite(t, dir, weightsFile, spoiltWeights)
	_, err := store.Fetch(t.Context(), tinyCard, nil)
	must(t, err)
	wantFolder(t, dir, with(with(withSettings(), tokenizerFile, edit), weightsFile+damagedSuffix, spoiltWeights))
}

func TestATemplateEndsEarlyWhereverItIsCutInsideABlock(t *testing.T) {
	for end := strings.Index(tinyTemplate, "{%-") + 2; end < strings.Index(tinyTemplate, "assistant"); end++ {
		if !endsEarly([]byte(tinyTemplate[:end])) {
			t.Errorf("%q passes", tinyTemplate[:end])
		}
	}
}

func TestAnEditedTemplateIsUsedAndTheLogSaysSo(t *testing.T) {
	_, store, dir := fetched(t, withSettings())
	var log strings.Builder
	store.config.Log = slog.New(slog.NewTextHandler(&log, nil))
	if store.Scan(); log.Len() > 0 {
		t.Fatalf("before any edit, the log has %s", &log)
	}
	for _, edit := range []string{
		"It's " + tinyTemplate, `{% raw %}{% if {{{% endraw %}`, `{{ {"a": {"b": '\'{{'}} | tojson }} {"c": 1}`, `{% set a %}{{ 1 if b }}{% endset %}`,
	} {
		log.Reset()
		if overwrite(t, dir, templateFile, edit); !store.Scan().Holds(tinyID) || !strings.Contains(log.String(), templateFile+" is not as it was downloaded") {
			t.Errorf("with %s, the shelf is %+v and the log has %q", edit, store.Scan(), &log)
		}
	}
}

func TestARestartReadsNoUnchangedFileUntilItsRunnerIsLoading(t *testing.T) {
	_, store, dir := fetched(t, tinyModel())
	decay(t, store, dir, weightsFile, spoiltWeights)

	restarted := New(store.config)
	transfer, err := restarted.Open(t.Context(), tinyCard, []cluster.Share{cluster.WholeModel}, Source{})
	if must(t, err); len(transfer.Files) > 0 {
		t.Fatal("the weights were read before the runner could start")
	}
	wantError(t, restarted.Scrub(t.Context(), dir, cluster.WholeModel), weightsFile+" is damaged")
	wantDamage(t, restarted, weightsFile, "hash")
	if len(restarted.Damaged()) == 0 {
		t.Error("nobody was told")
	}
}

func TestAScrubIsNotRepeatedButAPullAlwaysReads(t *testing.T) {
	_, store, dir := fetched(t, tinyModel())
	decay(t, store, dir, weightsFile, spoiltWeights)
	f, _ := source{files: expectedIn(dir)}.find(weightsFile)
	store.trust(dir, f)

	must(t, store.Scrub(t.Context(), dir, cluster.WholeModel))
	wantError(t, store.Verify(t.Context(), tinyID), weightsFile+" is damaged")
}

func TestARankReadsOnlyItsShare(t *testing.T) {
	const edges = "model-00001-of-00002.safetensors"
	_, store, dir := fetched(t, shardedModel())
	overwrite(t, dir, edges, flipped(shardedModel()[edges], 1000))

	for _, share := range []cluster.Share{{EndLayer: 1}, {Edges: true}} {
		transfer, err := store.Open(t.Context(), tinyCard, []cluster.Share{share}, Source{})
		must(t, err)
		if lacks := len(transfer.Files) - len(transfer.Held); (lacks == 1) != share.Edges {
			t.Errorf("the share %+v lacks %d files", share, lacks)
		}
		must(t, transfer.Close())
	}
}

func TestAHolderThatSentAWrongCopyFindsItsDamageAndSendsNoMore(t *testing.T) {
	_, giver, dir := fetched(t, tinyModel())
	decay(t, giver, dir, weightsFile, spoiltWeights)
	transfer, err := New(Config{DefaultDir: t.TempDir()}).Open(t.Context(), tinyCard, []cluster.Share{cluster.WholeModel}, peerOf(giver))
	must(t, err)
	wantError(t, transfer.Copy(t.Context(), weightsFile, peerOf(giver)), "the peer says: its copy is damaged")
	wantDamage(t, giver, weightsFile, "hash")

	sent := giver.served.Load()
	wantError(t, transfer.Copy(t.Context(), weightsFile, peerOf(giver)), "its copy is damaged")
	if sent = giver.served.Load() - sent; sent > 1000 {
		t.Errorf("it sent %d bytes more", sent)
	}
	must(t, errors.Join(transfer.Copy(t.Context(), configFile, peerOf(giver)), transfer.Close()))
}

func TestADamagedReadOnlyCopyIsPassedOverUntouched(t *testing.T) {
	hub, first, dir := fetched(t, tinyModel())
	overwrite(t, dir, weightsFile, spoiltWeights)
	store := hub.store(t, Config{ReadOnlyDirs: []string{first.config.DefaultDir}})

	fetchTiny(t, store)
	wantFolder(t, dir, with(tinyModel(), weightsFile, spoiltWeights))
	wantFolder(t, copyModel(t, New(Config{DefaultDir: t.TempDir()}), tinyCard, peerOf(store)), tinyModel())
}

func TestTheHubsCacheIsCheckedAgainstItsBlobsNames(t *testing.T) {
	cache := t.TempDir()
	repo := filepath.Join(cache, hubCachePrefix+tinyFolder)
	snapshot := filepath.Join(repo, "snapshots", firstCommit)
	must(t, errors.Join(os.MkdirAll(repo+"/refs", 0o755), os.MkdirAll(repo+"/blobs", 0o755), os.MkdirAll(snapshot, 0o755),
		os.WriteFile(repo+"/refs/main", []byte(firstCommit), 0o644)))
	for name, content := range tinyModel() {
		blob := fmt.Sprintf("blobs/%x", sha256.Sum256([]byte(content)))
		must(t, errors.Join(os.WriteFile(filepath.Join(repo, blob), []byte(content), 0o644), os.Symlink("../../"+blob, filepath.Join(snapshot, name))))
	}
	store := New(Config{HubCache: cache, Offline: true})
	must(t, store.Verify(t.Context(), tinyID))

	overwrite(t, snapshot, weightsFile, spoiltWeights)
	list, err := peerOf(store).Peer.listing(t.Context(), tinyCard)
	must(t, err)
	if f, _ := (source{files: list.Files}).find(weightsFile); f.Hash == fmt.Sprintf("%x", sha256.Sum256([]byte(spoiltWeights))) {
		t.Error("a peer would take the damaged file for the right one")
	}
	_, err = store.Fetch(t.Context(), tinyCard, nil)
	wantError(t, err, weightsFile+" is damaged")
}

func TestSomebodysOwnFolderIsNotReplacedForABrokenSettingsFile(t *testing.T) {
	own := with(with(tinyModel(), weightsFile, spoiltWeights), tokenizerFile, `{"eos`)
	root := rootWith(t, own)
	store := newMockHub(t, withSettings(), nil).store(t, Config{DefaultDir: root})
	wantDamage(t, store, tokenizerFile, "not valid JSON")

	_, err := store.Fetch(t.Context(), tinyCard, nil)
	wantError(t, err, "will not replace: restore the file")
	wantFolder(t, filepath.Join(root, tinyFolder), own)
}

func TestAFetchTakesNoWeightsOfAFolderThatFailsItsTrial(t *testing.T) {
	store := newMockHub(t, withSettings(), nil).store(t, Config{})
	trials := 0
	fetch := func(verdict error) error {
		_, err := store.FetchIf(t.Context(), tinyCard, nil, func(dir string) error {
			_, hasSettings := sizeOf(filepath.Join(dir, tokenizerFile))
			if _, hasWeights := sizeOf(filepath.Join(dir, weightsFile)); hasWeights || !hasSettings {
				t.Errorf("the trial has weights: %t, and settings: %t", hasWeights, hasSettings)
			}
			trials++
			return verdict
		})
		return err
	}
	wantError(t, fetch(errors.New("no vocabulary")), "no vocabulary")
	must(t, errors.Join(fetch(nil), fetch(errors.New("a whole copy was tried"))))
	if trials != 2 {
		t.Errorf("%d trials", trials)
	}
}
