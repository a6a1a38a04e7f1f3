// Command release builds exo's archives and Debian packages, and their checksums. The same commit
// and Go release give the same bytes on any machine. It runs in the root of the source tree.
package main

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"
)

var allPlatforms = []string{"linux/amd64", "linux/arm64", "darwin/arm64"}

// A release is what all of its packages have in common.
type release struct {
	out, scratch string
	version      string
	date         time.Time
	// files are by their paths in an archive.
	files map[string][]byte
}

func main() {
	out := flag.String("out", "dist", "write to this `folder`")
	platforms := flag.String("platforms", strings.Join(allPlatforms, ","), "build only for this `list`")
	flag.Parse()
	if err := run(*out, strings.Split(*platforms, ",")); err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

func run(out string, platforms []string) (err error) {
	for _, platform := range platforms {
		if !slices.Contains(allPlatforms, platform) {
			return fmt.Errorf("exo runs on %s, not on %q", strings.Join(allPlatforms, ", "), platform)
		}
	}
	r := release{}
	if r.out, err = filepath.Abs(out); err != nil {
		return err
	}
	if r.scratch, err = os.MkdirTemp("", "exo-release-"); err != nil {
		return err
	}
	defer os.RemoveAll(r.scratch)
	if err := errors.Join(r.readDate(), os.MkdirAll(r.out, 0o755)); err != nil {
		return err
	}
	if err := r.gather(); err != nil {
		return err
	}
	var names []string
	for _, platform := range platforms {
		made, err := r.pack(platform)
		if err != nil {
			return fmt.Errorf("%s: %w", platform, err)
		}
		names = append(names, made...)
	}
	return r.writeChecksums(names)
}

func (r *release) readDate() error {
	text := os.Getenv("SOURCE_DATE_EPOCH")
	if text == "" {
		committed, err := output(nil, "git", "log", "-1", "--format=%ct")
		if err != nil {
			return fmt.Errorf("outside a Git clone, set SOURCE_DATE_EPOCH: %w", err)
		}
		text = strings.TrimSpace(string(committed))
	}
	seconds, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return fmt.Errorf("SOURCE_DATE_EPOCH must be seconds since 1970, not %q", text)
	}
	r.date = time.Unix(seconds, 0).UTC()
	return nil
}

// gather collects the files that are the same on every platform. The program itself gives its
// version and its completions.
func (r *release) gather() error {
	exo, err := r.build(runtime.GOOS + "/" + runtime.GOARCH)
	if err != nil {
		return err
	}
	said, err := output(nil, exo, "version")
	if err != nil {
		return err
	}
	if _, err := fmt.Sscanf(string(said), "exo %s", &r.version); err != nil {
		return fmt.Errorf("no version in %q", said)
	}
	r.files = map[string][]byte{}
	for _, shell := range []string{"bash", "zsh", "fish"} {
		if r.files["completions/exo."+shell], err = output(nil, exo, "completion", shell); err != nil {
			return err
		}
	}
	sources := map[string]string{
		"LICENSE": "LICENSE", "README.md": "README.md",
		"monitoring/alerts.yml": "http/metrics/alerts.yml", "monitoring/grafana.json": "http/metrics/grafana.json",
	}
	pages, _ := filepath.Glob("docs/*.*")
	for _, page := range pages {
		sources[page] = page
	}
	for name, source := range sources {
		if r.files[name], err = os.ReadFile(source); err != nil {
			return err
		}
	}
	return nil
}

// buildEnv pins whatever the machine's settings could change in a binary.
func buildEnv(platform string) []string {
	system, arch, _ := strings.Cut(platform, "/")
	return []string{"GOOS=" + system, "GOARCH=" + arch, "CGO_ENABLED=0", "GOAMD64=v1", "GOARM64=v8.0", "GOFLAGS=-mod=readonly", "GOWORK=off"}
}

func (r *release) build(platform string) (path string, err error) {
	path = filepath.Join(r.scratch, platform, "exo")
	_, err = output(buildEnv(platform), "go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", path, "./cmd/exo")
	return path, err
}

func (r *release) writeChecksums(names []string) error {
	var sums bytes.Buffer
	for _, name := range slices.Sorted(slices.Values(names)) {
		content, err := os.ReadFile(filepath.Join(r.out, name))
		if err != nil {
			return err
		}
		fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(content), name)
	}
	fmt.Print(&sums)
	return os.WriteFile(filepath.Join(r.out, "SHA256SUMS"), sums.Bytes(), 0o644)
}

func output(env []string, name string, args ...string) ([]byte, error) {
	cmd := exec.Command(name, args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), env...), os.Stderr
	said, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%v: %w", cmd, err)
	}
	return said, nil
}
