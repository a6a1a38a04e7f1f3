//go:build clients && linux

package chaos

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"exo/chaos/internal/rig"
)

// runIn runs a program in a folder, and returns what it printed.
func runIn(t *testing.T, dir, name string, args ...string) string {
	t.Helper()
	cmd := exec.Command(name, args...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, output)
	}
	return string(output)
}

func TestPackagesAreReproducibleAndServeOutsideTheCheckout(t *testing.T) {
	t.Setenv("SOURCE_DATE_EPOCH", "1700000000")
	dist, again, root := t.TempDir(), t.TempDir(), t.TempDir()
	for _, out := range []string{dist, again} {
		runIn(t, "..", "just", "release", out, "linux/"+runtime.GOARCH)
	}
	if checked := runIn(t, again, "sha256sum", "--check", filepath.Join(dist, "SHA256SUMS")); strings.Count(checked, ": OK") != 3 {
		t.Fatalf("the checksums are not of an archive and two packages: %s", checked)
	}
	runIn(t, dist, "sh", "-c", `tar -xzf exo_*.tar.gz --strip-components 1 && dpkg-deb --extract exo_*.deb "$0"`, root)

	for inArchive, installed := range map[string]string{
		"exo": "bin/exo", "LICENSE": "share/doc/exo/copyright", "docs/operations.md": "share/doc/exo/docs/operations.md",
		"THIRD_PARTY_LICENSES":  "share/doc/exo/THIRD_PARTY_LICENSES",
		"monitoring/alerts.yml": "share/exo/monitoring/alerts.yml", "monitoring/grafana.json": "share/exo/monitoring/grafana.json",
		"completions/exo.bash": "share/bash-completion/completions/exo", "completions/exo.zsh": "share/zsh/vendor-completions/_exo",
		"completions/exo.fish": "share/fish/vendor_completions.d/exo.fish",
	} {
		runIn(t, dist, "cmp", inArchive, filepath.Join(root, "usr", installed))
		if info, err := os.Stat(filepath.Join(dist, inArchive)); err != nil || info.Size() == 0 {
			t.Errorf("%s is empty (%v)", inArchive, err)
		}
	}
	version := strings.TrimSpace(runIn(t, dist, "sh", "-c", "dpkg-deb --field exo_*.deb Version"))
	commit := strings.TrimSpace(runIn(t, ".", "git", "rev-parse", "--short=12", "HEAD"))
	if said := runIn(t, dist, "./exo", "version"); !strings.HasPrefix(said, "exo "+version+" (commit "+commit) {
		t.Errorf("the package is of %s at %s, and holds %s", version, commit, said)
	}
	runIn(t, dist, "sh", "-c", "rpm2archive - < exo_*.rpm | tar -xzO --wildcards '*usr/bin/exo' | cmp - exo")

	c := rig.OnLoopback(t)
	wantSense(t, c.Serve("installed", rig.Binary(filepath.Join(root, "usr/bin/exo")), rig.EngineWithOnly(t, "venv-*", "kernels")))
}
