package eventlog

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// A fuse is a file system that hides write errors from Pebble, which would exit the process on one, often
// from a background goroutine.
//
// The first error blows the fuse. From then on every write is discarded and reports success. The disk is
// left as after a crash, which Pebble can recover from, and Pebble can be closed cleanly. Only [fuse.fault]
// tells whether a write really happened.
type fuse struct {
	vfs.FS
	blown context.Context
	blow  context.CancelCauseFunc
}

func newFuse(disk vfs.FS) *fuse {
	blown, blow := context.WithCancelCause(context.Background())
	return &fuse{disk, blown, blow}
}

// fault returns the failure that blew the fuse, if any.
func (f *fuse) fault() error { return context.Cause(f.blown) }

// attempt makes a change unless the fuse has blown, and always claims success.
func (f *fuse) attempt(change func() error) error {
	if f.fault() == nil {
		if err := change(); err != nil {
			f.blow(err)
		}
	}
	return nil
}

// attemptOpen is attempt for an operation that opens a file. On failure it returns an in-memory file.
func (f *fuse) attemptOpen(open func() (vfs.File, error)) (vfs.File, error) {
	if f.fault() == nil {
		file, err := open()
		if err == nil {
			return fusedFile{file, f}, nil
		}
		f.blow(err)
	}
	file, err := vfs.NewMem().Create("void", vfs.WriteCategoryUnspecified)
	return fusedFile{file, f}, err
}

func (f *fuse) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	// Pebble makes a new manifest durable together with the marker that points to it, so a power
	// cut could keep the marker alone. Syncing the directory in between rules that out.
	if strings.HasPrefix(f.PathBase(name), "marker.manifest.") {
		_ = f.attempt(func() error { return syncDir(f.FS, f.PathDir(name)) })
	}
	return f.attemptOpen(func() (vfs.File, error) { return f.FS.Create(name, category) })
}

func (f *fuse) OpenReadWrite(name string, category vfs.DiskWriteCategory, opts ...vfs.OpenOption) (vfs.File, error) {
	return f.attemptOpen(func() (vfs.File, error) { return f.FS.OpenReadWrite(name, category, opts...) })
}

func (f *fuse) ReuseForWrite(from, to string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return f.attemptOpen(func() (vfs.File, error) { return f.FS.ReuseForWrite(from, to, category) })
}

func (f *fuse) OpenDir(name string) (vfs.File, error) {
	return f.attemptOpen(func() (vfs.File, error) { return f.FS.OpenDir(name) })
}

func (f *fuse) Link(from, to string) error {
	return f.attempt(func() error { return f.FS.Link(from, to) })
}

func (f *fuse) Rename(from, to string) error {
	return f.attempt(func() error { return f.FS.Rename(from, to) })
}

func (f *fuse) MkdirAll(dir string, perm os.FileMode) error {
	return f.attempt(func() error { return f.FS.MkdirAll(dir, perm) })
}

func (f *fuse) Remove(name string) error {
	return f.attempt(func() error {
		if err := f.FS.Remove(name); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	})
}

func (f *fuse) RemoveAll(name string) error {
	return f.attempt(func() error { return f.FS.RemoveAll(name) })
}

func (f *fuse) Unwrap() vfs.FS { return f.FS }

type fusedFile struct {
	vfs.File
	fuse *fuse
}

func (f fusedFile) Write(data []byte) (int, error) {
	return len(data), f.fuse.attempt(func() error {
		_, err := f.File.Write(data)
		return err
	})
}

func (f fusedFile) WriteAt(data []byte, offset int64) (int, error) {
	return len(data), f.fuse.attempt(func() error {
		_, err := f.File.WriteAt(data, offset)
		return err
	})
}

// Preallocate is ignored, so that a nearly full disk can still hold a small log.
func (f fusedFile) Preallocate(_, _ int64) error { return nil }

func (f fusedFile) Sync() error { return f.fuse.attempt(f.File.Sync) }

func (f fusedFile) SyncData() error { return f.fuse.attempt(f.File.SyncData) }

func (f fusedFile) SyncTo(int64) (fullSync bool, err error) { return true, f.SyncData() }

func (f fusedFile) Close() error {
	err := f.File.Close() // Even after a fault, to free the descriptor.
	return f.fuse.attempt(func() error { return err })
}
