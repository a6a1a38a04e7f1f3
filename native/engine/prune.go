package engine

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"time"

	"exo/native/internal/once"
)

// keptFor lets a user go back to an earlier release, or switch between two, without installing again.
const keptFor = 7 * 24 * time.Hour

var hashedName = regexp.MustCompile(`^(.+)-[0-9a-f]{16}(\.so)?$`)

// build fills a folder unless it is complete, and keeps it from being pruned.
func (e *Engine) build(ctx context.Context, dir, required string, waiting func(), fill func() error) error {
	touch(dir)
	err := once.Build(ctx, dir, required, waiting, fill)
	if err == nil {
		e.hold(dir)
	}
	return err
}

// touch fails only for a folder that is missing or read-only, which nobody prunes.
func touch(path string) { _ = os.Chtimes(path, time.Time{}, time.Now()) }

// hold takes a shared lock for as long as the engine exists, since a node may run for months.
func (e *Engine) hold(dir string) {
	touch(dir)
	if file, err := lock(dir, syscall.LOCK_SH); err == nil {
		if earlier, held := e.held.Swap(dir, file); held {
			_ = earlier.(*os.File).Close()
		}
	}
}

func lock(path string, how int) (*os.File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), how|syscall.LOCK_NB); err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

// prune removes what other releases have built, once nothing has used it for a while.
func (e *Engine) prune() {
	kinds, current := []string{"venv", "src", "uv"}, []string{e.paths().venv, e.paths().sources}
	for name := range environments {
		kinds, current = append(kinds, string(name)), append(current, e.venvOf(name))
	}
	for kind, paths := range buildsIn(e.Dir) {
		if slices.Contains(kinds, kind) {
			e.removeUnused(slices.DeleteFunc(paths, func(path string) bool { return slices.Contains(current, path) || !once.Began(path) }))
		}
	}
	// Only Python knows the current names here, so the latest of each kind stays.
	for _, dir := range []string{e.paths().kernels, e.llamaCache()} {
		for _, paths := range buildsIn(dir) {
			e.removeUnused(paths[1:])
		}
	}
}

// buildsIn groups what is named KIND-HASH by its kind, with the last used first.
func buildsIn(dir string) map[string][]string {
	entries, _ := os.ReadDir(dir)
	kinds := map[string][]string{}
	for _, entry := range entries {
		if match := hashedName.FindStringSubmatch(entry.Name()); match != nil && entry.Type() != fs.ModeSymlink {
			kinds[match[1]] = append(kinds[match[1]], filepath.Join(dir, entry.Name()))
		}
	}
	for _, paths := range kinds {
		slices.SortFunc(paths, func(a, b string) int { return lastUse(b).Compare(lastUse(a)) })
	}
	return kinds
}

func lastUse(path string) time.Time {
	info, err := os.Stat(path)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

func (e *Engine) removeUnused(paths []string) {
	for _, path := range paths {
		if time.Since(lastUse(path)) < keptFor {
			continue
		}
		file, err := lock(path, syscall.LOCK_EX)
		if err != nil {
			continue
		}
		e.Log.Info("removing an unused part of the engine", "path", path)
		if err := once.Remove(path); err != nil {
			e.Log.Warn("cannot remove it", "error", err)
		}
		_ = file.Close()
	}
}
