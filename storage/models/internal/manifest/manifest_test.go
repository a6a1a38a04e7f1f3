package manifest

import (
	"os"
	"path/filepath"
	"testing"
)

func TestFormat1IsWrittenAsItWasRead(t *testing.T) {
	fixture, err := os.ReadFile("../../testdata/manifest-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, Name), fixture, 0o644); err != nil {
		t.Fatal(err)
	}
	m, err := Read(dir)
	if err != nil {
		t.Fatal(err)
	}
	m.Headers = map[string][]byte{"model.safetensors": {1}} // They are stored elsewhere.
	if err := m.Write(dir); err != nil {
		t.Fatal(err)
	}
	if got, err := os.ReadFile(filepath.Join(dir, Name)); string(got) != string(fixture) {
		t.Errorf("wrote %s, %v", got, err)
	}
}

func TestAPeersManifestCannotWriteOutsideTheFolder(t *testing.T) {
	config := File{Path: "config.json"}
	if err := (Manifest{Files: []File{config}}).Check(); err != nil {
		t.Error(err)
	}
	for name, m := range map[string]Manifest{
		"no files":        {},
		"a parent":        {Files: []File{{Path: "../config.json"}}},
		"a negative size": {Files: []File{{Path: "config.json", Size: -1}}},
		"a duplicate":     {Files: []File{config, config}},
		"a nested header": {Files: []File{config}, Headers: map[string][]byte{"vae/model.safetensors": nil}},
	} {
		if m.Check() == nil {
			t.Errorf("%s is accepted", name)
		}
	}
}
