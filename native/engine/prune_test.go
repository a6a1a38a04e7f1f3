package engine

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"exo/core/cluster"
)

func TestOnlyWhatOtherReleasesHaveLeftUnusedIsPruned(t *testing.T) {
	const hash, other, day = "-0123456789abcdef", "-fedcba9876543210", 24 * time.Hour
	e, _ := newEngine(t, fakePython(t, t.TempDir(), "python", nil, ":"))
	running, _ := newEngine(t, os.Getenv(pythonVariable))
	parts := map[string]struct {
		idle  time.Duration
		stays bool
	}{
		"venv" + hash:      {8 * day, false},
		"vision" + hash:    {8 * day, false},
		"src" + hash:       {6 * day, true},
		"src" + other:      {90 * day, true}, // A node of that release still runs.
		"my-photos" + hash: {90 * day, true},
		"images" + hash:    {90 * day, true}, // The user's, as it has no lock.
		filepath.Base(e.venvOf(cluster.SpeechEnvironment)): {90 * day, true},
		"llama.cpp/none" + hash:                            {90 * day, true},
		"llama.cpp/none" + other:                           {91 * day, false},
		"llama.cpp/vulkan" + other:                         {91 * day, true},
		"kernels/avx2" + hash + ".so":                      {90 * day, true},
		"kernels/avx2" + other + ".so":                     {91 * day, false},
	}
	for name, part := range parts {
		path := filepath.Join(e.Dir, name)
		file := filepath.Join(path, ".complete")
		if filepath.Ext(name) == ".so" {
			file = path
		}
		if os.MkdirAll(filepath.Dir(file), 0o755) != nil || os.WriteFile(file, nil, 0o644) != nil {
			t.Fatal("cannot write", file)
		}
		if name != "images"+hash && os.WriteFile(path+".lock", nil, 0o644) != nil {
			t.Fatal("cannot write the lock of", path)
		}
		if name == "src"+other {
			running.hold(path)
		}
		if err := os.Chtimes(path, time.Time{}, time.Now().Add(-part.idle)); err != nil {
			t.Fatal(err)
		}
	}
	if err := e.Prepare(t.Context()); err != nil {
		t.Fatal(err)
	}
	for name, part := range parts {
		if left, _ := filepath.Glob(filepath.Join(e.Dir, name+"*")); (left != nil) != part.stays || (part.stays && filepath.Ext(left[0]) == ".lock") {
			t.Errorf("of %s, there is %v", name, left)
		}
	}
	if _, held := running.held.Load(filepath.Join(e.Dir, "src"+other)); !held || !e.Installed() {
		t.Error("an engine has lost its folder")
	}
}
