package engine

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
)

// bareMachine has no Python or uv but what a test puts in the folder, and a mirror whose uv installs a fake
// Python.
func bareMachine(t *testing.T) (e *Engine, bin, mirror, digest string) {
	if len(executables([]string{"/opt/homebrew/bin", "/usr/local/bin"}, "brew")) > 0 {
		t.Skip("Homebrew's Pythons cannot be hidden")
	}
	python := fakePython(t, t.TempDir(), "fetched", func(i *interpreter) { i.Version = prebuiltPython }, ":")
	script := "#!/bin/sh\nPATH=/usr/bin:/bin\n" +
		`bin="$UV_PYTHON_INSTALL_DIR/cpython-$3.0/bin"; mkdir -p "$bin"; ln -sf '` + python + `' "$bin/python3"`
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	files := tar.NewWriter(zipped)
	if files.AddFS(fstest.MapFS{"uv-linux/uv": {Data: []byte(script)}, "uv-linux/uvx": {}}) != nil || files.Close() != nil || zipped.Close() != nil {
		t.Fatal("cannot pack uv")
	}
	server := httptest.NewServer(http.FileServerFS(fstest.MapFS{"uv.tar.gz": {Data: archive.Bytes()}}))
	t.Cleanup(server.Close)
	bin, mirror, digest = t.TempDir(), server.URL+"/uv.tar.gz", fmt.Sprintf("#sha256=%X", sha256.Sum256(archive.Bytes()))
	t.Setenv("PATH", bin)
	t.Setenv("HOME", t.TempDir())
	t.Setenv(uvVariable, mirror+digest)
	e, _ = newEngine(t, "")
	return e, bin, mirror, digest
}

func asRelease(t *testing.T) {
	var archive bytes.Buffer
	libraries := zip.NewWriter(&archive)
	if libraries.AddFS(fstest.MapFS{"exo_kernels/prebuilt/avx2-1.so": {Data: []byte("code")}}) != nil || libraries.Close() != nil {
		t.Fatal("cannot pack the kernels")
	}
	prebuilt = archive.String()
	t.Cleanup(func() { prebuilt = "" })
}

func wantPython(t *testing.T, e *Engine, forKernels bool, name string) {
	t.Helper()
	if found, err := e.choosePython(t.Context(), forKernels); err != nil || filepath.Base(found.Path) != name {
		t.Errorf("got %s, %v; want %s", found.Path, err, name)
	}
}

func TestAMachineWithoutPythonGetsOneFromThePinnedUV(t *testing.T) {
	e, _, mirror, digest := bareMachine(t)
	if _, summary, err := e.ExaminePython(t.Context()); err != nil || !strings.Contains(summary, "will be fetched") {
		t.Errorf("the doctor says %q, %v", summary, err)
	}
	for url, problem := range map[string]string{mirror: "has the SHA-256", mirror + "x" + digest: "404", ":" + digest: uvVariable + " is not a URL"} {
		t.Setenv(uvVariable, url)
		_, err := e.choosePython(t.Context(), true)
		wantError(t, err, problem)
		wantError(t, err, "apt install")
	}
	if unverified, _ := filepath.Glob(filepath.Join(e.Dir, "*", "uv")); unverified != nil {
		t.Errorf("it kept %v", unverified)
	}
	t.Setenv(uvVariable, mirror+digest)
	wantPython(t, e, true, "fetched")
	t.Setenv(uvVariable, mirror+"x"+digest)
	if _, err := e.findUV(t.Context()); err != nil {
		t.Errorf("uv was fetched again: %v", err)
	}
	t.Setenv(uvVariable, mirror+"x")
	wantPython(t, e, true, "fetched") // It needs no uv any more.
}

func TestTheUsersUVIsUsed(t *testing.T) {
	e, bin, _, _ := bareMachine(t)
	writeScript(t, filepath.Join(bin, "uv"), "echo 'downloads are disabled' >&2; exit 1")
	_, err := e.choosePython(t.Context(), true)
	wantError(t, err, "downloads are disabled")
}

func TestAReleasePrefersThePythonThatItsKernelsAreBuiltFor(t *testing.T) {
	e, bin, mirror, _ := bareMachine(t)
	fakePython(t, bin, "python3.12", nil, ":")
	wantPython(t, e, true, "python3.12")

	asRelease(t)
	wantPython(t, e, true, "fetched")
	wantPython(t, e, false, "python3.12")
	t.Setenv(uvVariable, mirror+"x")
	if err := os.RemoveAll(filepath.Join(e.Dir, "python")); err != nil {
		t.Fatal(err)
	}
	wantPython(t, e, true, "python3.12")

	own := fakePython(t, bin, "python3.13", func(i *interpreter) { i.Version, i.Headers = "3.13", false }, ":")
	wantPython(t, e, true, "python3.13")
	if words, err := e.ExamineKernels(t.Context(), own); err != nil || !strings.Contains(words, "come built") {
		t.Errorf("the doctor says %q, %v", words, err)
	}
	if err := e.Prepare(t.Context()); err != nil {
		t.Fatal(err)
	}
	if code, err := os.ReadFile(filepath.Join(e.Command().Dir, "exo_kernels/prebuilt/avx2-1.so")); string(code) != "code" {
		t.Errorf("got %q, %v", code, err)
	}
}
