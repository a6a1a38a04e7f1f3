package eventlog

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"exo/core/cluster"
	"exo/core/effect"
)

const memDir = "/data/log"

// snapshot returns a change of roughly the given size.
func snapshot(index uint64, size int) effect.Store {
	return effect.Store{Snapshot: &cluster.State{
		Session: cluster.SessionID{Master: "a", Term: 1}, Index: index,
		Instances: []cluster.Instance{{ID: "i", Message: strings.Repeat("w", size)}},
	}}
}

func entries(indexes ...uint64) (change effect.Store) {
	for _, index := range indexes {
		change.Entries = append(change.Entries, cluster.Entry{Index: index, Joined: &cluster.Member{Node: "b", Boot: cluster.BootID(index)}})
	}
	return change
}

// history starts a session afresh, and has snapshots large enough to make Pebble rotate its
// write-ahead log, flush and compact.
var history = []effect.Store{
	snapshot(254, 1), entries(255, 256), entries(257),
	snapshot(1, 200<<10), entries(2, 3), snapshot(4, 200<<10), snapshot(5, 200<<10), entries(6),
}

// after returns what a log holds once the changes have been written.
func after(changes ...effect.Store) (c Contents) {
	for _, change := range changes {
		if change.Snapshot != nil {
			c = Contents{Snapshot: *change.Snapshot}
		}
		c.Entries = append(c.Entries, change.Entries...)
	}
	return c
}

// stride is the step through the faults of an exhaustive test: every one, or a sample under -short.
func stride() int {
	if testing.Short() {
		return 7
	}
	return 1
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mustOpen(t *testing.T, disk vfs.FS, dir string) *Log {
	t.Helper()
	l, _, err := open(disk, dir, nil)
	must(t, err)
	t.Cleanup(func() { must(t, l.Close()) })
	return l
}

// wantContents opens a log and checks that it holds one of the allowed contents.
func wantContents(t *testing.T, disk vfs.FS, dir string, allowed ...Contents) {
	t.Helper()
	l, got, err := open(disk, dir, nil)
	must(t, err)
	must(t, l.Close())
	if !slices.ContainsFunc(allowed, func(c Contents) bool { return reflect.DeepEqual(c, got) }) {
		t.Fatalf("the log holds snapshot %d and %d entries, want %d and %d",
			got.Snapshot.Index, len(got.Entries), allowed[0].Snapshot.Index, len(allowed[0].Entries))
	}
}

func TestEveryWriteSurvivesReopening(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "new", "log")
	wantContents(t, vfs.Default, dir, Contents{})
	for i, change := range history {
		l := mustOpen(t, vfs.Default, dir)
		must(t, l.Write(change))
		must(t, l.Close())
		wantContents(t, vfs.Default, dir, after(history[:i+1]...))
	}
}

// A crashableDisk keeps clones out of ReuseForWrite, which takes MemFS's read lock twice and so
// deadlocks with a CrashClone from a compaction's goroutine. Link and Lock do so too, but the log
// never links, and locks before it has goroutines.
type crashableDisk struct {
	*vfs.MemFS
	cloning sync.Mutex
}

func (d *crashableDisk) ReuseForWrite(from, to string, category vfs.DiskWriteCategory) (vfs.File, error) {
	d.cloning.Lock()
	defer d.cloning.Unlock()
	return d.MemFS.ReuseForWrite(from, to, category)
}

func (d *crashableDisk) CrashClone(config vfs.CrashCloneCfg) *vfs.MemFS {
	d.cloning.Lock()
	defer d.cloning.Unlock()
	return d.MemFS.CrashClone(config)
}

func TestPowerLossKeepsAcknowledgedWritesAndSplitsNone(t *testing.T) {
	t.Parallel()
	type outage struct {
		disk         vfs.FS
		acknowledged int
	}
	disk, outages := &crashableDisk{MemFS: vfs.NewCrashableMem()}, make(chan outage, 10_000)
	var acknowledged, seed atomic.Int64
	cut := func(errorfs.Op) error {
		done, n := int(acknowledged.Load()), seed.Add(1)
		survivor := disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: int(n % 2 * 50), RNG: rand.New(rand.NewPCG(1, uint64(n)))})
		if done == int(acknowledged.Load()) { // A background flush may race with the writer.
			outages <- outage{survivor, done}
		}
		return nil
	}
	l := mustOpen(t, errorfs.Wrap(disk, errorfs.InjectorFunc(cut)), memDir)
	for _, change := range history {
		must(t, l.Write(change))
		acknowledged.Add(1)
	}
	must(t, l.Close())
	close(outages)
	if len(outages) < 50 {
		t.Fatalf("only %d outages were tried", len(outages))
	}
	tried := 0
	for o := range outages {
		if tried++; tried%stride() != 0 {
			continue
		}
		wantContents(t, o.disk, memDir, after(history[:o.acknowledged]...), after(history[:min(o.acknowledged+1, len(history))]...))
	}
}

// A fillingDisk refuses every change once it has allowed a number of them.
type fillingDisk struct {
	vfs.FS
	allowance atomic.Int64
}

func newFillingDisk() *fillingDisk {
	d := &fillingDisk{}
	d.free()
	d.FS = errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		needsSpace := op.Kind.ReadOrWrite() == errorfs.OpIsWrite && op.Kind != errorfs.OpLock && op.Kind != errorfs.OpFileClose
		if needsSpace && d.allowance.Add(-1) < 0 {
			return syscall.ENOSPC
		}
		return nil
	}))
	return d
}

func (d *fillingDisk) free() { d.allowance.Store(1 << 60) }

func TestADiskThatFillsAtAnyMomentIsAnErrorUntilRepaired(t *testing.T) {
	t.Parallel()
	for allowance, filled := int64(0), true; filled; allowance += int64(stride()) {
		t.Run(fmt.Sprint(allowance), func(t *testing.T) {
			filled = false
			disk := newFillingDisk()
			l := mustOpen(t, disk, memDir)
			disk.allowance.Store(allowance)
			written := 0
			for written < len(history) && l.Write(history[written]) == nil {
				written++
			}
			if written == len(history) && disk.allowance.Load() >= 0 {
				disk.free()
				return
			}
			if err := l.Write(snapshot(8, 1)); !errors.Is(err, syscall.ENOSPC) {
				t.Fatalf("writing to a full disk: %v", err)
			}
			copied := vfs.NewMem()
			_, err := vfs.Clone(disk.Unwrap(), copied, memDir, memDir)
			must(t, err)
			wantContents(t, copied, memDir, after(history[:written]...), after(history[:min(written+1, len(history))]...))

			disk.free()
			must(t, l.Write(snapshot(9, 1)))
			must(t, l.Write(entries(10)))
			must(t, l.Close())
			wantContents(t, disk, memDir, after(snapshot(9, 1), entries(10)))
			filled = true
		})
	}
}

func TestALogOpensOnAFullDisk(t *testing.T) {
	disk := newFillingDisk()
	l := mustOpen(t, disk, memDir)
	must(t, l.Write(history[0]))
	must(t, l.Close())
	disk.allowance.Store(0)
	wantContents(t, disk, memDir, after(history[0]))
}

func TestALogHasOneUser(t *testing.T) {
	dir := t.TempDir()
	l := mustOpen(t, vfs.Default, dir)
	if _, _, err := Open(dir, nil); err == nil || !strings.Contains(err.Error(), "another node") {
		t.Errorf("opening it twice: %v", err)
	}
	must(t, l.Close())
	if l.Write(history[0]) == nil {
		t.Error("a closed log took a write")
	}
}
