package integrity

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"exo/storage/models/internal/manifest"
	"exo/storage/models/internal/modeltest"
)

func TestAStoredResultHoldsUntilItIsTooOld(t *testing.T) {
	const content = "weights"
	dir, cacheDir := t.TempDir(), t.TempDir()
	f := manifest.File{Path: modeltest.WeightsFile, Size: int64(len(content)), Hash: fmt.Sprintf("%x", sha256.Sum256([]byte(content)))}
	modeltest.Must(t, os.WriteFile(f.In(dir), []byte(content), 0o644))
	state, _, _ := StateOf(f, dir)
	stored := fmt.Appendf(nil, `{%q: {"state": %q, "damage": "stored"}}`, f.Path, state) // The format on disk.
	modeltest.Must(t, os.WriteFile(filepath.Join(cacheDir, fmt.Sprintf("%.8x.json", sha256.Sum256([]byte(dir)))), stored, 0o644))

	checker := New(cacheDir, slog.New(slog.DiscardHandler))
	var read bytes.Buffer
	if checker.Verify(t.Context(), dir, f, time.Time{}, &read); read.Len() > 0 || checker.DamageOf(dir, f) != "stored" {
		t.Errorf("read %q, and the damage is %q", &read, checker.DamageOf(dir, f))
	}
	if checker.Verify(t.Context(), dir, f, time.Now(), &read); read.String() != content || checker.DamageOf(dir, f) != "" {
		t.Errorf("read %q, and the damage is %q", &read, checker.DamageOf(dir, f))
	}
}
