package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// nfpm is run and not imported, which keeps its many dependencies out of go.mod.
const nfpm = "github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.46.3"

var notice = regexp.MustCompile(`(?i)^(licen[cs]e|notice|copying)`)

// pack writes a platform's packages, and returns their names.
func (r *release) pack(platform string) (names []string, err error) {
	exo, err := r.build(platform)
	if err != nil {
		return nil, err
	}
	files := maps.Clone(r.files)
	if files["exo"], err = os.ReadFile(exo); err != nil {
		return nil, err
	}
	if files["THIRD_PARTY_LICENSES"], err = licences(platform); err != nil {
		return nil, err
	}
	system, arch, _ := strings.Cut(platform, "/")
	folder := fmt.Sprintf("exo_%s_%s_%s", r.version, system, arch)
	if err := r.writeArchive(folder, files); err != nil || system != "linux" {
		return []string{folder + ".tar.gz"}, err
	}
	deb := fmt.Sprintf("exo_%s_%s.deb", r.version, arch)
	return []string{folder + ".tar.gz", deb}, r.writeDeb(deb, arch, files)
}

func (r *release) writeArchive(folder string, files map[string][]byte) error {
	var data bytes.Buffer
	zipped := gzip.NewWriter(&data)
	archive := tar.NewWriter(zipped)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		header := &tar.Header{Name: folder + "/" + name, Size: int64(len(files[name])), Mode: 0o644, ModTime: r.date}
		if name == "exo" {
			header.Mode = 0o755
		}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write(files[name]); err != nil {
			return err
		}
	}
	if err := errors.Join(archive.Close(), zipped.Close()); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(r.out, folder+".tar.gz"), data.Bytes(), 0o644)
}

func (r *release) writeDeb(name, arch string, files map[string][]byte) error {
	stage := filepath.Join(r.scratch, name)
	for name, content := range files {
		path := filepath.Join(stage, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, 0o644)); err != nil {
			return err
		}
	}
	env := []string{"STAGE=" + stage, "VERSION=" + r.version, "ARCH=" + arch, fmt.Sprint("SOURCE_DATE_EPOCH=", r.date.Unix())}
	_, err := output(env, "go", "run", nfpm, "package", "--config", "cmd/internal/release/nfpm.yaml", "--packager", "deb", "--target", filepath.Join(r.out, name))
	return err
}

// licences joins the notices that the modules in a binary ask to have passed on with it.
func licences(platform string) ([]byte, error) {
	const format = `{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}`
	listed, err := output(buildEnv(platform), "go", "list", "-deps", "-f", format, "./cmd/exo")
	if err != nil {
		return nil, err
	}
	var all bytes.Buffer
	for _, line := range slices.Compact(slices.Sorted(strings.Lines(string(listed)))) {
		module, dir, _ := strings.Cut(strings.TrimSpace(line), " ")
		entries, err := os.ReadDir(dir)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if entry.IsDir() || !notice.MatchString(entry.Name()) {
				continue
			}
			text, err := os.ReadFile(filepath.Join(dir, entry.Name()))
			if err != nil {
				return nil, err
			}
			fmt.Fprintf(&all, "==== %s: %s\n\n%s\n", module, entry.Name(), text)
		}
	}
	return all.Bytes(), nil
}
