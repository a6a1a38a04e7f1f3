package eventlog

import (
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"exo/core/effect"
)

// written returns a disk with a log that was closed cleanly after each run of changes.
func written(t *testing.T, runs ...[]effect.Store) vfs.FS {
	t.Helper()
	disk := vfs.NewMem()
	for _, run := range runs {
		l := mustOpen(t, disk, memDir)
		for _, change := range run {
			must(t, l.Write(change))
		}
		must(t, l.Close())
	}
	return disk
}

func readFile(t *testing.T, disk vfs.FS, name string) []byte {
	t.Helper()
	file, err := disk.Open(disk.PathJoin(memDir, name))
	must(t, err)
	defer file.Close()
	data, err := io.ReadAll(file)
	must(t, err)
	return data
}

// with returns a copy of the disk in which a file has other data, or is gone if that is nil.
func with(t *testing.T, disk vfs.FS, name string, data []byte) vfs.FS {
	t.Helper()
	copied := vfs.NewMem()
	_, err := vfs.Clone(disk, copied, memDir, memDir, vfs.CloneSkip(func(path string) bool { return disk.PathBase(path) == name }))
	must(t, err)
	if data != nil {
		file, err := copied.Create(copied.PathJoin(memDir, name), vfs.WriteCategoryUnspecified)
		must(t, err)
		_, err = file.Write(slices.Clone(data)) // Under the race detector, MemFS scrambles what it is given.
		must(t, err)
		must(t, file.Close())
	}
	return copied
}

func TestADamagedLogIsRefusedOrWhole(t *testing.T) {
	t.Parallel()
	disk, want := written(t, history[:2], []effect.Store{entries(257), entries(258), entries(259)}), after(history[0], entries(255, 256, 257, 258, 259))
	names, err := disk.List(memDir)
	must(t, err)
	var refused []string
	for _, name := range names {
		data := readFile(t, disk, name)
		damages := map[string][]byte{"removed": nil, "halved": data[:len(data)/2]}
		step := (1 + len(data)/100) * stride()
		for at := 0; at < len(data); at += step {
			zeroed := slices.Clone(data)
			clear(zeroed[at:min(at+2, len(data))])
			damages[fmt.Sprint("zeroed at ", at)], damages[fmt.Sprint("cut at ", at)] = zeroed, data[:at]
		}
		for how, damaged := range damages {
			l, got, err := open(with(t, disk, name, damaged), memDir, nil)
			if err == nil {
				must(t, l.Close())
				if !reflect.DeepEqual(got, want) {
					t.Errorf("%s %s: the log opens with %d entries after snapshot %d", name, how, len(got.Entries), got.Snapshot.Index)
				}
			} else if refused = append(refused, name+" "+how); !strings.Contains(err.Error(), "is damaged") || !strings.Contains(err.Error(), "Move the folder away") {
				t.Errorf("%s %s: %v", name, how, err)
			}
		}
	}
	for _, kind := range []string{".log halved", ".log removed", ".sst halved", markerPrefix + "5 removed"} {
		if !slices.ContainsFunc(refused, func(r string) bool { return strings.HasSuffix(r, kind) }) {
			t.Errorf("no case of %q was refused", kind)
		}
	}
}

func TestALastWriteThatWasTornIsNoDamage(t *testing.T) {
	acknowledged, torn := written(t, history[:2]), written(t, history[:3])
	names, err := torn.List(memDir)
	must(t, err)
	wal := names[slices.IndexFunc(names, func(name string) bool { return strings.HasSuffix(name, ".log") })]
	before, whole := readFile(t, acknowledged, wal), readFile(t, torn, wal)

	for end := len(before); end < len(whole); end++ {
		wantContents(t, with(t, acknowledged, wal, whole[:end]), memDir, after(history[:2]...), after(history[:3]...))
	}
	// The same bytes are damage once the write has been acknowledged.
	if _, _, err := open(with(t, torn, wal, whole[:len(before)]), memDir, nil); err == nil || !strings.Contains(err.Error(), "ends at write 2 of 3") {
		t.Errorf("got %v", err)
	}
}
