package trust

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const fixtureKey = "exo-cluster-an-example-that-anyone-can-read-7QK2"

func fixture(t *testing.T) string {
	t.Helper()
	data, err := os.ReadFile("testdata/cluster-v1.key")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func load(t *testing.T, content string) (*Key, error) {
	t.Helper()
	t.Setenv(KeyVariable, "")
	path := filepath.Join(t.TempDir(), "cluster.key")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return LoadKey(path)
}

// Clients and other releases depend on what is derived, so it can never change.
func TestFixtureGivesTheSameSecrets(t *testing.T) {
	key, err := load(t, fixture(t))
	if err != nil {
		t.Fatal(err)
	}
	if key.API() != "exo-api-76cfd84ba75461a7232baa7b416a08cc061b5d6a926dc0c3" ||
		hex.EncodeToString(key.Mesh()) != "81eab3e3557c59d06cff1e413341991aec8c2cdc97638e1a479d75c34ec45a29" {
		t.Fatalf("got %s and %x", key.API(), key.Mesh())
	}
}

func TestSavedKeyIsPrivateAndInTheFixturesFormat(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config", "cluster.key")
	for _, key := range []*Key{NewKey(), newKey(fixtureKey)} {
		if err := key.Save(path); err != nil {
			t.Fatal(err)
		}
	}
	data, _ := os.ReadFile(path)
	info, _ := os.Stat(path)
	if entries, _ := os.ReadDir(filepath.Dir(path)); string(data) != fixture(t) || info.Mode() != 0o600 || len(entries) != 1 {
		t.Fatalf("saved %q with mode %s, among %d files", data, info.Mode(), len(entries))
	}
}

func TestKeyReadsAsEditorsSaveIt(t *testing.T) {
	file := fixture(t)
	for _, content := range []string{
		"\ufeff" + file, strings.ReplaceAll(file, "\n", "\r\n"), "\n  " + strings.ReplaceAll(file, "\n", " \t\n\n"), strings.TrimSpace(file),
		"\xff\xfe" + strings.Join(strings.Split(file, ""), "\x00") + "\x00",
	} {
		if key, err := load(t, content); err != nil || key.Reveal() != fixtureKey {
			t.Errorf("%q: %v", content, err)
		}
	}
	for _, input := range []string{file, "\ufeff " + fixtureKey + "\r\n"} {
		if key, err := ReadKey(strings.NewReader(input)); err != nil || key.Reveal() != fixtureKey {
			t.Errorf("%q: %v", input, err)
		}
	}
}

func TestUnusableKeyIsNeverTakenForNone(t *testing.T) {
	file := fixture(t)
	for content, want := range map[string]string{
		"": "damaged", file[:40]: "damaged", fixtureKey: "damaged", strings.Replace(file, "7QK2", "7QK3", 1): "damaged",
		strings.Replace(file, "-v1", "-v2", 1): "does not know",
	} {
		if _, err := load(t, content); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "7QK") {
			t.Errorf("%q: %v", content, err)
		}
	}
	link := filepath.Join(t.TempDir(), "cluster.key")
	if key, err := LoadKey(link); key != nil || err != nil || key.API() != "" || key.Mesh() != nil {
		t.Errorf("with no file: %v, %v", key, err)
	}
	if err := os.Symlink("unmounted", link); err != nil {
		t.Fatal(err)
	}
	if _, err := LoadKey(link); err == nil {
		t.Error("a dangling link passed for no key")
	}
}

func TestVariableWinsOverTheFile(t *testing.T) {
	text := NewKey().Reveal()
	t.Setenv(KeyVariable, text+"\n")
	if key, err := LoadKey("testdata/cluster-v1.key"); err != nil || key.Reveal() != text {
		t.Fatalf("got %v", err)
	}
	t.Setenv(KeyVariable, " ")
	if _, err := LoadKey("testdata/cluster-v1.key"); err == nil || !strings.Contains(err.Error(), KeyVariable) {
		t.Fatalf("got %v", err)
	}
}

func TestWeakKeysAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"hunter2": "not 7", strings.Repeat("password", 5): "too regular", "abcdefghijklmnopqrstuvwxyz0123456789": "too regular",
		"correct horse battery staple and more": "one word", NewKey().API(): "API key", "9f86d081884c7d659a2feaa0c55ad015": "",
	} {
		if _, err := ParseKey(text); (err == nil) != (want == "") || (err != nil && !strings.Contains(err.Error(), want)) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestKeyDoesNotShowInLogs(t *testing.T) {
	var logged bytes.Buffer
	key := newKey(fixtureKey)
	slog.New(slog.NewTextHandler(&logged, nil)).Info(fmt.Sprintf("%v %+v %#v %s", key, key, key, key), "key", key)
	if strings.Contains(logged.String(), fixtureKey) {
		t.Fatal(&logged)
	}
}
