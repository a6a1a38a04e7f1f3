package settings

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// editing starts a node's editor on a file with some text, or on none.
func editing(t *testing.T, text string) (e *Editor, home string) {
	home = t.TempDir()
	for name, value := range map[string]string{"HOME": home, "EXO_HOME": home, "HF_HOME": home, "HF_TOKEN": "", "EXO_OFFLINE": ""} {
		t.Setenv(name, value)
	}
	if text != "" && os.WriteFile(filepath.Join(home, "config.toml"), []byte(text), 0o644) != nil {
		t.Fatal("cannot write the file")
	}
	return NewEditor(restarted(t)), home
}

func restarted(t *testing.T) Settings {
	t.Helper()
	s, err := FromEnvironment()
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestAnEditKeepsTheRestOfTheFile(t *testing.T) {
	changes := map[string]any{"offline": false, "image-models": true, "reserve-memory": "8GiB"}
	for before, after := range map[string]string{
		"": "image-models = true\nreserve-memory = '8GiB'\n",
		"# Mine\nthreads = 2 # cool\n\n[python]\nx = 1\n":                   "# Mine\nthreads = 2 # cool\nimage-models = true\nreserve-memory = '8GiB'\n\n[python]\nx = 1\n",
		"\ufeffOffline = True\r\nIMAGE_MODELS = false # why\r\nthreads = 2": "image-models = true # why\r\nthreads = 2\r\nreserve-memory = '8GiB'",
		"open = FALSE # Ask Ann\n# trace = TRUE\n":                          "open = false # Ask Ann\nimage-models = true\nreserve-memory = '8GiB'\n# trace = TRUE\n",
		"threads = 2\n[python]\r\n":                                         "threads = 2\r\nimage-models = true\r\nreserve-memory = '8GiB'\n[python]\r\n",
		"peer = [\n  'a:1', # den\n]\n":                                     "peer = [\n  'a:1', # den\n]\nimage-models = true\nreserve-memory = '8GiB'\n",
	} {
		e, _ := editing(t, before)
		got, err := e.Change(changes)
		text, _ := os.ReadFile(got.File)
		if err != nil || string(text) != after || !got.RestartNeeded || got.Values["reserve-memory"] != "8 GiB" {
			t.Errorf("%q became %q: %+v, %v", before, text, got, err)
		}
		s := restarted(t)
		if now, _ := NewEditor(s).Read(); s.Offline || !s.ImageModels || s.ReserveMemory != 8<<30 || now.RestartNeeded {
			t.Errorf("%q gives %+v", text, s)
		}
	}
}

func TestABadChangeIsNamedAndWritesNothing(t *testing.T) {
	const text = "threads = 2\n"
	e, home := editing(t, text)
	for want, change := range map[string]map[string]any{
		`"open" is not one of`:               {"open": true},
		"reserve-memory must be a size":      {"reserve-memory": "8", "offline": true},
		"offline must be true or false":      {"offline": "true\nopen = true"},
		"hub-token must be one word":         {"hub-token": "sesame\r\nX: y"},
		"extra-models-dir must be a list":    {"extra-models-dir": []any{true}},
		"cannot read the folder " + home:     {"read-only-models-dir": []any{"~/missing"}},
		"cannot write to the folder " + home: {"models-dir": "~/config.toml/models"},
		"models-dir must be a string":        {"models-dir": map[string]any{"open": true}},
	} {
		if _, err := e.Change(change); err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "sesame") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if now, _ := os.ReadFile(filepath.Join(home, "config.toml")); string(now) != text {
		t.Errorf("the file is %q", now)
	}
}

func TestTheTokenIsPrivateAndYieldsToTheVariable(t *testing.T) {
	e, home := editing(t, "threads = 2\n")
	link, kept := filepath.Join(home, "config.toml"), filepath.Join(home, "dotfile")
	if os.Rename(link, kept) != nil || os.Symlink(kept, link) != nil {
		t.Fatal("cannot link the file")
	}
	got, err := e.Change(map[string]any{"hub-token": " hf_sesame "})
	info, _ := os.Stat(kept)
	if err != nil || got.Values["hub-token"] != true || strings.Contains(fmt.Sprint(got), "sesame") || info.Mode() != 0o600 || restarted(t).HubToken != "hf_sesame" {
		t.Errorf("got %+v, %v, with the mode %v", got, err, info.Mode())
	}
	t.Setenv("HF_TOKEN", "other")
	if now, _ := NewEditor(restarted(t)).Read(); now.Overridden["hub-token"] != "HF_TOKEN" || restarted(t).HubToken != "other" {
		t.Errorf("got %+v", now)
	}
}

func TestTheModelsOfAFormerFolderStay(t *testing.T) {
	e, home := editing(t, "")
	old, odd := filepath.Join(home, "models"), filepath.Join(home, `a, 'b' "c" \ #d`)
	if err := os.MkdirAll(filepath.Join(old, "org--model"), 0o755); err != nil {
		t.Fatal(err)
	}
	if _, err := e.Change(map[string]any{"models-dir": odd, "read-only-models-dir": []any{home}}); err != nil {
		t.Fatal(err)
	}
	if s := restarted(t); s.DefaultModelsDir != odd || !slices.Equal(s.ModelsDirs, []string{old}) || !slices.Equal(s.ReadOnlyModelDirs, []string{home}) {
		t.Errorf("got %+v", s.Paths)
	}
}

func TestASizeIsShownExactly(t *testing.T) {
	e, _ := editing(t, "reserve-memory = '12GB'\n")
	for written, want := range map[string]string{
		"12.4GB": "12.4 GB", "8.25 GiB": "8.25 GiB", "500mb": "500 MB", "512MiB": "512 MiB", "10.3GiB": "10.3 GiB", "12345678": "12345678 B",
	} {
		if got, err := e.Change(map[string]any{"reserve-memory": written}); err != nil || got.Values["reserve-memory"] != want || !got.RestartNeeded {
			t.Errorf("%s: got %+v, %v", written, got, err)
		}
	}
}
