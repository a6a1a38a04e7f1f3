package engine

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"time"
)

const (
	uvVariable = "EXO_UV_URL"
	uvRelease  = "https://github.com/astral-sh/uv/releases/download/0.12.9/"
	maxUVBytes = 128 << 20
	uvLimit    = 15 * time.Minute
)

var uvArchives = map[string]struct{ name, sha256 string }{
	"darwin/arm64": {"uv-aarch64-apple-darwin.tar.gz", "301f72afaf54060f92da7016cb0115bd077f43a9c8e39c1d8170a0bac80fd398"},
	"linux/amd64":  {"uv-x86_64-unknown-linux-gnu.tar.gz", "ec7a99cd05e0cd7f80243f135ce1361c76835cb0ee60055d14d20eba8eba1460"},
	"linux/arm64":  {"uv-aarch64-unknown-linux-gnu.tar.gz", "c36fe17937ff6bd16dc42fc13854b5465999fcab2efe0af559381e945e3c6001"},
}

// fetchPython installs a Python with uv, entirely inside the engine's folder.
func (e *Engine) fetchPython(ctx context.Context) (interpreter, error) {
	dir := filepath.Join(e.Dir, "python")
	if earlier, err := fetchedIn(ctx, dir); err == nil && earlier.Version == prebuiltPython {
		return earlier, nil // uv may have been pruned since.
	}
	uv, err := e.findUV(ctx)
	if err != nil {
		return interpreter{}, fmt.Errorf("fetch uv: %w", err)
	}
	e.Log.Info("fetching Python with uv", "version", prebuiltPython, "dir", dir)
	cmd := exec.Command(uv, "python", "install", prebuiltPython)
	cmd.Env = append(os.Environ(), "UV_PYTHON_INSTALL_DIR="+dir, "UV_PYTHON_INSTALL_BIN=0", "UV_NO_CACHE=1")
	if _, err := run(ctx, cmd); err != nil {
		return interpreter{}, err
	}
	return fetchedIn(ctx, dir)
}

func fetchedIn(ctx context.Context, dir string) (interpreter, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return interpreter{}, err
	}
	var bins []string
	for _, entry := range entries {
		bins = append(bins, filepath.Join(dir, entry.Name(), "bin"))
	}
	return bestInstalled(ctx, bins, true)
}

// findUV returns the user's uv, or else the pinned one.
func (e *Engine) findUV(ctx context.Context) (string, error) {
	if installed := executables(searchDirs(), "uv"); len(installed) > 0 {
		return installed[0], nil
	}
	pinned, known := uvArchives[runtime.GOOS+"/"+runtime.GOARCH]
	url, digest, _ := strings.Cut(os.Getenv(uvVariable), "#sha256=")
	if !known && digest == "" {
		return "", fmt.Errorf("exo knows no build of it for %s/%s", runtime.GOOS, runtime.GOARCH)
	}
	url, digest = cmp.Or(url, uvRelease+pinned.name), strings.ToLower(cmp.Or(digest, pinned.sha256))
	dir := filepath.Join(e.Dir, "uv-"+key(digest))
	uv := filepath.Join(dir, "uv")
	return uv, e.build(ctx, dir, "uv", e.waiting, func() error {
		e.Log.Info("fetching uv, once")
		archive, err := download(ctx, url, digest)
		if err != nil {
			return err
		}
		return extract(archive, uv)
	})
}

func download(ctx context.Context, url, digest string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, fmt.Errorf("%s is not a URL", uvVariable)
	}
	reply, err := (&http.Client{Timeout: uvLimit}).Do(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answers %s", request.URL.Redacted(), reply.Status)
	}
	content, err := io.ReadAll(io.LimitReader(reply.Body, maxUVBytes))
	if got := fmt.Sprintf("%x", sha256.Sum256(content)); err == nil && got != digest {
		err = fmt.Errorf("%s has the SHA-256 %s, not %s", request.URL.Redacted(), got, digest)
	}
	return content, err
}

// extract writes the program of the same name in a .tar.gz.
func extract(archive []byte, program string) error {
	unzipped, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return err
	}
	for files := tar.NewReader(unzipped); ; {
		header, err := files.Next()
		switch {
		case errors.Is(err, io.EOF):
			return fmt.Errorf("the archive has no %s", filepath.Base(program))
		case err != nil:
			return err
		case header.Typeflag == tar.TypeReg && path.Base(header.Name) == filepath.Base(program):
			content, err := io.ReadAll(files)
			return cmp.Or(err, os.WriteFile(program, content, 0o755))
		}
	}
}
