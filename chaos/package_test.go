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
	t.Setenv("IMAGE", "off") // Its packages come from Debian as they are today.
	dist, again, root := t.TempDir(), t.TempDir(), t.TempDir()
	for _, out := range []string{dist, again} {
		runIn(t, "..", "just", "release", out, "linux/"+runtime.GOARCH)
	}
	if checked := runIn(t, again, "sha256sum", "--check", filepath.Join(dist, "SHA256SUMS")); strings.Count(checked, ": OK") != 3 {
		t.Fatalf("the checksums are not of an archive and two packages: %s", checked)
	}
	runIn(t, dist, "sh", "-c", `tar -xzf exo_*.tar.gz --strip-components 1 && dpkg-deb --extract exo_*.deb "$0"`, root)

	for inArchive, installed := range map[string]string{
		"exo": "bin/exo", "exo-app": "bin/exo-app", "compose.yaml": "share/exo/compose.yaml", "LICENSE": "share/doc/exo/copyright", "docs/operations.md": "share/doc/exo/docs/operations.md",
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
	runIn(t, dist, "sh", "-c", "cat exo_*.rpm | rpm2archive - | tar -xzO --wildcards '*usr/bin/exo' | cmp - exo")

	wantBundle(t, dist, version)

	c := rig.OnLoopback(t)
	wantSense(t, c.Serve("installed", rig.Binary(filepath.Join(root, "usr/bin/exo")), rig.EngineWithOnly(t, "venv-*", "kernels")))
}

// wantBundle packs this system's programs as a Mac's would be, without a signature.
func wantBundle(t *testing.T, dist, version string) {
	runIn(t, "..", "sh", "-ec", `ln -s /bin/true "$0/codesign"
		PATH=$PATH:$0 VERSION=$1 RELEASE_URL='https://example.test/a&b' cmd/release/mac/bundle.sh "$0" "$0/exo" "$0/exo-app"`, dist, version)
	sum, _, _ := strings.Cut(runIn(t, dist, "sh", "-c", "sha256sum --quiet --check SHA256SUMS && unzip -q *_app.zip && sha256sum *_app.zip"), " ")
	cask := runIn(t, dist, "cat", "exo-app.rb")
	for _, want := range []string{`sha256 "` + sum, `version "` + version, `url "https://example.test/a&b/exo_#{version}_app.zip"`} {
		if !strings.Contains(cask, want) {
			t.Errorf("the cask lacks %s:\n%s", want, cask)
		}
	}
	const read = `import plistlib; print("{CFBundleShortVersionString} MacOS/{CFBundleExecutable}".format(**plistlib.load(open("Info.plist", "rb"))))`
	contents := filepath.Join(dist, "exo.app/Contents")
	if got := runIn(t, contents, "python3", "-c", read); got != version+" MacOS/exo-app\n" {
		t.Errorf("the bundle is %s", got)
	}
	runIn(t, contents, "sh", "-c", "test -x MacOS/exo-app && MacOS/exo version")
}
