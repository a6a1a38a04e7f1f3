// Package enginetest gives tests a prepared engine, which later runs reuse.
package enginetest

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"exo/native/engine"
	"exo/native/hardware"
)

// Prepare builds the engine in EXO_ENGINE_DIR, or else in the user's cache, unless it is there.
func Prepare(t *testing.T) *engine.Engine {
	t.Helper()
	if testing.Short() {
		t.Skip("needs the engine")
	}
	dir := os.Getenv("EXO_ENGINE_DIR")
	if dir == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			t.Fatal(err)
		}
		dir = filepath.Join(cache, "exo", "engine")
	}
	log := slog.New(slog.NewTextHandler(t.Output(), nil))
	e := engine.New(engine.Config{Dir: dir, Backend: hardware.Backend(), Log: log})
	if err := e.Prepare(t.Context()); err != nil {
		t.Fatal(err)
	}
	return e
}
