package eventlog

import (
	"errors"
	"strconv"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const markerPrefix = "EXO_ACKNOWLEDGED."

// A marker is an empty file whose name has the number of the last acknowledged write.
//
// Pebble treats any damage at the end of its write-ahead log as a torn write, and drops it. The marker
// distinguishes the two, since it moves only after a write is durable. A rename is atomic, so the marker
// itself cannot be torn.
type marker struct {
	disk   vfs.FS
	dir    string
	exists bool
	write  uint64
}

func readMarker(disk vfs.FS, dir string) (marker, error) {
	m := marker{disk: disk, dir: dir}
	names, err := disk.List(dir)
	for _, name := range names {
		number, isMarker := strings.CutPrefix(name, markerPrefix)
		if write, err := strconv.ParseUint(number, 10, 64); isMarker && err == nil {
			m.exists, m.write = true, max(m.write, write)
		}
	}
	return m, err
}

func (m *marker) path(write uint64) string {
	return m.disk.PathJoin(m.dir, markerPrefix+strconv.FormatUint(write, 10))
}

// create makes sure that the marker is on the disk.
func (m *marker) create() error {
	if !m.exists {
		file, err := m.disk.Create(m.path(m.write), vfs.WriteCategoryUnspecified)
		if err != nil {
			return err
		}
		if err := errors.Join(file.Sync(), file.Close()); err != nil {
			return err
		}
		m.exists = true
	}
	return syncDir(m.disk, m.dir)
}

func (m *marker) move(write uint64) error {
	if err := m.disk.Rename(m.path(m.write), m.path(write)); err != nil {
		return err
	}
	m.write = write
	return syncDir(m.disk, m.dir)
}
