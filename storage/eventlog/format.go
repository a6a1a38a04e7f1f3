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
	// formatVersion covers the files, the keys, the values and pebbleFormat. It has its own file, so that a
	// newer log is recognised before Pebble opens it.
	//
	// Format 2 adds the head and the marker, and records that a reader of format 1 would drop.
	formatVersion = 2
	formatFile    = "EXO_FORMAT"

	// pebbleFormat is pinned so that upgrading the library cannot shut older releases out.
	pebbleFormat = pebble.FormatWALSyncChunks
)

// readFormat returns a log's format, or 0 if it has none yet. It refuses one that is too new.
func readFormat(disk vfs.FS, dir string) (int, error) {
	file, err := disk.Open(disk.PathJoin(dir, formatFile))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	text, err := io.ReadAll(file)
	if err := errors.Join(err, file.Close()); err != nil {
		return 0, err
	}
	version, err := strconv.Atoi(strings.TrimSpace(string(text)))
	switch {
	case err != nil || version < 1:
		return 0, damaged(fmt.Errorf("%s holds %.20q, which is no format", formatFile, text))
	case version > formatVersion:
		return 0, fmt.Errorf("a newer exo wrote it in format %d, and this one reads format %d: upgrade exo, or move the folder away", version, formatVersion)
	}
	return version, nil
}

func writeFormat(disk vfs.FS, dir string) error {
	path := disk.PathJoin(dir, formatFile)
	temp, err := disk.Create(path+".new", vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(temp, formatVersion)
	if err := errors.Join(err, temp.Sync(), temp.Close()); err != nil {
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
