// Package once fills a directory exactly once, among any number of processes.
package once

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/gofrs/flock"
)

// marker is written last. Building elsewhere and renaming would not do: a virtual environment
// records its own path.
const marker = ".complete"

// Build calls fill with dir empty, unless an earlier call has succeeded and left a file at
// required, a path inside dir. While another process is building, it calls waiting and waits.
func Build(ctx context.Context, dir, required string, waiting func(), fill func() error) error {
	if Complete(dir, required) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return err
	}
	lock := flock.New(dir + ".lock")
	locked, err := lock.TryLock()
	if err == nil && !locked {
		waiting()
		_, err = lock.TryLockContext(ctx, 50*time.Millisecond)
	}
	if err != nil {
		return fmt.Errorf("lock %s: %w", dir, err)
	}
	defer func() { _ = lock.Unlock() }()

	if Complete(dir, required) {
		return nil
	}
	if err := empty(dir); err != nil {
		return err
	}
	if err := fill(); err != nil {
		return err
	}
	if err := flush(dir); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, marker), nil, 0o644)
}

// Complete reports whether Build would find nothing to do.
func Complete(dir, required string) bool {
	_, markerErr := os.Stat(filepath.Join(dir, marker))
	_, witnessErr := os.Stat(filepath.Join(dir, required))
	return markerErr == nil && witnessErr == nil
}

// Began tells a directory that Build has made, complete or not, from a user's with a similar name.
func Began(dir string) bool {
	_, err := os.Lstat(dir + ".lock")
	return err == nil
}

// Remove deletes a directory or a file, unless it is being built.
func Remove(path string) error {
	lock := flock.New(path + ".lock")
	if locked, err := lock.TryLock(); !locked {
		return err
	}
	defer func() { _ = lock.Unlock() }()
	return errors.Join(remove(path), os.Remove(lock.Path()))
}

func remove(path string) error {
	// The marker goes first, in case we die halfway through the rest.
	if err := os.RemoveAll(filepath.Join(path, marker)); err != nil && !errors.Is(err, syscall.ENOTDIR) {
		return err
	}
	return os.RemoveAll(path)
}

func empty(dir string) error {
	if err := remove(dir); err != nil {
		return err
	}
	return os.Mkdir(dir, 0o755)
}

// flush syncs the files, so that a power cut cannot leave the marker without them.
func flush(dir string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		// On macOS, File.Sync would drain the drive's cache for each of thousands of files.
		return errors.Join(syscall.Fsync(int(file.Fd())), file.Close())
	})
}
