package python_test

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"exo/native/engine"
	"exo/native/internal/enginetest"
	"exo/native/internal/once"
	"exo/native/python"
)

func TestPytestSuites(t *testing.T) {
	e := enginetest.Prepare(t)
	files(t, "../../testdata/runner")
	for _, suite := range []string{"runner", "kernels"} {
		t.Run(suite, func(t *testing.T) {
			t.Parallel()
			runSuite(t, e, e.Command().Path, suite)
		})
	}
}

func runSuite(t *testing.T, e *engine.Engine, python, suite string) {
	dir := filepath.Join("tests", suite)
	files(t, dir)
	pytest := exec.CommandContext(t.Context(), python, "-m", "pytest", dir, "-q", "--tb=short", "-p", "no:cacheprovider", "--basetemp", t.TempDir())
	pytest.Env = append(os.Environ(), "PYTHONPATH="+installPytest(t, e), "EXO_KERNEL_CACHE="+filepath.Join(e.Dir, "kernels"), "HF_HUB_OFFLINE=1")
	pytest.Stdout, pytest.Stderr = t.Output(), t.Output()
	if err := pytest.Run(); err != nil {
		t.Fatal(err)
	}
}

func TestEverySourceFileIsEmbedded(t *testing.T) {
	for _, path := range append(files(t, "exo_runner"), files(t, "exo_kernels")...) {
		if _, err := fs.Stat(python.Sources, path); err != nil {
			t.Errorf("%s matches no pattern in embed.go", path)
		}
	}
}

// installPytest puts it beside the runner's environment, which so stays exactly what users get.
func installPytest(t *testing.T, e *engine.Engine) (dir string) {
	const list = "../engine/requirements/test.txt"
	requirements, err := os.ReadFile(list)
	if err != nil {
		t.Fatal(err)
	}
	dir = filepath.Join(e.Dir, fmt.Sprintf("pytest-%.8x", sha256.Sum256(requirements)))
	err = once.Build(t.Context(), dir, "pytest", func() {}, func() error {
		pip := exec.CommandContext(t.Context(), e.Command().Path, "-I", "-m", "pip", "install", "--quiet",
			"--require-hashes", "--only-binary", ":all:", "--no-deps", "--target", dir, "--requirement", list)
		pip.Stderr = t.Output()
		return pip.Run()
	})
	if err != nil {
		t.Fatalf("install pytest: %v", err)
	}
	return dir
}

// files lists the sources under dir. Go's test cache cannot see what Python reads, but it sees this.
func files(t *testing.T, dir string) []string {
	var paths []string
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasSuffix(path, ".pyc") || entry.Name()[0] == '.' {
			return err
		}
		paths = append(paths, path)
		_, err = os.Stat(path)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return paths
}
