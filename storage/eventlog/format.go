package eventlog

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	// formatVersion covers the keys, the values and pebbleFormat. It is kept in a file of its own,
	// so that a newer log is recognised without letting Pebble near it.
	formatVersion = 1
	formatFile    = "EXO_FORMAT"

	// pebbleFormat is pinned so that upgrading the library cannot shut older releases out.
	pebbleFormat = pebble.FormatWALSyncChunks
)

// ensureFormat refuses a log that this release cannot read, and marks a new one.
func ensureFormat(disk vfs.FS, dir string) error {
	file, err := disk.Open(disk.PathJoin(dir, formatFile))
	if errors.Is(err, fs.ErrNotExist) {
		return writeFormat(disk, dir)
	} else if err != nil {
		return err
	}
	text, err := io.ReadAll(file)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	version, err := strconv.Atoi(strings.TrimSpace(string(text)))
	switch {
	case err != nil || version < 1:
		return fmt.Errorf("its %s file is damaged: move the folder away to start afresh", formatFile)
	case version > formatVersion:
		return fmt.Errorf("a newer exo wrote it in format %d, and this one reads format %d: upgrade exo, or move the folder away", version, formatVersion)
	}
	return nil
}

func writeFormat(disk vfs.FS, dir string) error {
	if err := makeDir(disk, dir); err != nil {
		return err
	}
	path := disk.PathJoin(dir, formatFile)
	draft, err := disk.Create(path+".new", vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(draft, formatVersion)
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := disk.Rename(path+".new", path); err != nil {
		return err
	}
	return syncDir(disk, dir)
}

// makeDir creates dir and its missing parents so that they survive a power cut.
func makeDir(disk vfs.FS, dir string) error {
	parent := disk.PathDir(dir)
	if _, err := disk.Stat(dir); !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	if err := makeDir(disk, parent); err != nil {
		return err
	}
	if err := disk.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return syncDir(disk, parent)
}

func syncDir(disk vfs.FS, dir string) error {
	file, err := disk.OpenDir(dir)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
