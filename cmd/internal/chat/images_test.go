package chat

import (
	"os"
	"slices"
	"testing"
)

func TestPathsAreFoundAsPeopleAndTerminalsWriteThem(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	t.Setenv("HOME", dir)
	for _, name := range []string{"cat.png", "my cat.png", "IMG (1).JPG"} {
		if err := os.WriteFile(name, nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for text, want := range map[string][]string{
		"Describe cat.png.":                        {"cat.png"},
		"Is 'my cat.png' like (cat.png)? cat.png?": {"my cat.png", "cat.png"},
		`What is ` + dir + `/IMG\ \(1\).JPG `:      {dir + "/IMG (1).JPG"},
		"Look:\n~/cat.png":                         {dir + "/cat.png"},
		"file://" + dir + "/my%20cat.png":          {dir + "/my cat.png"},
		"Is .png better than cat.pngs?":            nil,
	} {
		if paths, absent := imagePaths(text); !slices.Equal(paths, want) || absent != nil {
			t.Errorf("%q: got %q, and %q are absent", text, paths, absent)
		}
	}
	if paths, absent := imagePaths("Describe bobcat.png"); paths != nil || !slices.Equal(absent, []string{"bobcat.png"}) {
		t.Errorf("got %q, and %q are absent", paths, absent)
	}
}
