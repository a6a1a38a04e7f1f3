// Package eventlog keeps a node's replica of the cluster's log on disk: one snapshot, and the
// entries that follow it.
package eventlog

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"exo/core/cluster"
	"exo/core/effect"
)

// Contents is all that a log holds. A new log holds the zero value.
type Contents struct {
	Snapshot cluster.State
	// Entries follow the snapshot, in order.
	Entries []cluster.Entry
}

// A Log is an event log, locked against other processes until it is closed.
type Log struct {
	dir  string
	disk vfs.FS
	log  *slog.Logger

	mu     sync.Mutex
	lock   *pebble.Lock // Nil once closed.
	writer *writer      // Nil before the first write, and after a failed one.
	format int
	head   head
	marker marker
}

// A writer is Pebble, open for writing. It is closed after the first disk error.
type writer struct {
	db   *pebble.DB
	fuse *fuse
}

// Open reads the log in dir, creating it if there is none. It writes nothing to an existing log,
// so a node can start on a full disk. It refuses a log that lacks any write that was acknowledged.
func Open(dir string, log *slog.Logger) (*Log, Contents, error) { return open(vfs.Default, dir, log) }

func open(disk vfs.FS, dir string, log *slog.Logger) (*Log, Contents, error) {
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	format, err := readFormat(disk, dir)
	if err == nil {
		err = makeDir(disk, dir)
	}
	if err != nil {
		return nil, Contents{}, fmt.Errorf("cannot open the event log in %s: %w", dir, err)
	}
	lock, err := pebble.LockDirectory(dir, disk)
	if err != nil {
		return nil, Contents{}, fmt.Errorf("cannot lock the event log in %s; if another node uses it, give each its own EXO_HOME: %w", dir, err)
	}
	l := &Log{dir: dir, disk: disk, log: log, lock: lock, format: format}
	contents, err := l.read()
	if err != nil {
		return nil, Contents{}, errors.Join(fmt.Errorf("cannot open the event log in %s: %w", dir, err), lock.Close())
	}
	return l, contents, nil
}

// damaged adds the remedy to an error. The rest of a damaged log is not used, because it may lack a
// removal.
func damaged(cause error) error {
	return fmt.Errorf("it is damaged (%w), and running on what is left could bring back what was deleted or revoked. "+
		"Move the folder away and start again. If this node is one of several, join it to them again, and it gets the cluster's state back", cause)
}

func (l *Log) read() (contents Contents, err error) {
	if l.marker, err = readMarker(l.disk, l.dir); err != nil {
		return contents, err
	}
	switch contents, err = l.readPebble(); {
	case errors.Is(err, fs.ErrPermission):
		return contents, err
	case err != nil:
		return contents, damaged(err)
	case !l.marker.exists && (l.format >= 2 || l.head.Write > 0):
		return contents, damaged(errors.New("its " + markerPrefix + "* file is missing"))
	case l.head.Write < l.marker.write:
		return contents, damaged(fmt.Errorf("it ends at write %d of %d", l.head.Write, l.marker.write))
	}
	return contents, nil
}

func (l *Log) readPebble() (contents Contents, err error) {
	options := l.options(l.disk)
	options.ReadOnly = true
	db, err := pebble.Open(l.dir, options)
	if errors.Is(err, pebble.ErrDBDoesNotExist) {
		return Contents{}, nil
	} else if err != nil {
		return Contents{}, err
	}
	contents, l.head, err = load(db)
	return contents, errors.Join(err, db.Close())
}

// Write applies a change atomically, and returns once it is durable. After an error the change may or may
// not be there, until a snapshot is written.
func (l *Log) Write(change effect.Store) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lock == nil {
		return errors.New("the event log is closed")
	}
	if err := l.write(change); err != nil {
		return fmt.Errorf("writing the event log in %s: %w", l.dir, errors.Join(err, l.closeWriter()))
	}
	return nil
}

func (l *Log) write(change effect.Store) error {
	if err := l.upgrade(); err != nil {
		return err
	}
	if l.writer == nil {
		if err := l.openWriter(); err != nil {
			return err
		}
	}
	if err := l.writer.fuse.fault(); err != nil {
		return err
	}
	if err := errors.Join(commit(l.writer.db, &l.head, change), l.writer.fuse.fault()); err != nil {
		return err
	}
	return l.marker.move(l.head.Write)
}

// upgrade brings a new or an older log to the current format. It runs before the first write, so an older
// release never opens a log with records that it would drop.
func (l *Log) upgrade() error {
	if l.format == formatVersion {
		return nil
	}
	if err := l.marker.create(); err != nil {
		return err
	}
	if err := writeFormat(l.disk, l.dir); err != nil {
		return err
	}
	l.format = formatVersion
	return nil
}

func (l *Log) openWriter() error {
	fuse := newFuse(l.disk)
	db, err := pebble.Open(l.dir, l.options(fuse))
	if err != nil {
		return errors.Join(fuse.fault(), err)
	}
	w := &writer{db, fuse}
	l.writer = w
	// A background flush may fail too. Pebble must not keep running on a file system that discards writes.
	context.AfterFunc(fuse.blown, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.writer == w {
			l.log.Warn("the event log's upkeep failed", "error", errors.Join(fuse.fault(), l.closeWriter()))
		}
	})
	return nil
}

func (l *Log) closeWriter() error {
	w := l.writer
	if w == nil {
		return nil
	}
	l.writer = nil
	return w.db.Close()
}

// Close releases the log. It waits for a write in progress.
func (l *Log) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lock == nil {
		return nil
	}
	err := errors.Join(l.closeWriter(), l.lock.Close())
	l.lock = nil
	return err
}
