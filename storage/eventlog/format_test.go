package eventlog

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

// fixture returns a copy of the log that a release wrote. Each holds history[:3].
func fixture(t *testing.T, format int) string {
	t.Helper()
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS(fmt.Sprint("../../testdata/eventlog/v", format))))
	return dir
}

func wantFormat(t *testing.T, disk vfs.FS, dir string, want int) {
	t.Helper()
	if got, err := readFormat(disk, dir); got != want || err != nil {
		t.Fatalf("the format is %d (%v), want %d", got, err, want)
	}
}

func TestEveryFormatOpensWholeAndIsUpgradedByTheFirstWrite(t *testing.T) {
	for format := 1; format <= formatVersion; format++ {
		dir := fixture(t, format)
		wantContents(t, vfs.Default, dir, after(history[:3]...))
		wantFormat(t, vfs.Default, dir, format)

		l := mustOpen(t, vfs.Default, dir)
		must(t, l.Write(entries(258)))
		must(t, l.Close())
		wantContents(t, vfs.Default, dir, after(history[0], entries(255, 256, 257, 258)))
		wantFormat(t, vfs.Default, dir, formatVersion)
	}
}

func TestAPowerCutDuringTheUpgradeLosesNothingAndShowsOldReleasesNothingNew(t *testing.T) {
	disk := &crashableDisk{MemFS: vfs.NewCrashableMem()}
	must(t, makeDir(disk, memDir))
	_, err := vfs.Clone(vfs.Default, disk, fixture(t, 1), memDir, vfs.CloneSync)
	must(t, err)
	survivors := make(chan vfs.FS, 10_000)
	cut := func(errorfs.Op) error {
		n := len(survivors)
		survivors <- disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: n % 2 * 50, RNG: rand.New(rand.NewPCG(1, uint64(n)))})
		return nil
	}
	l := mustOpen(t, errorfs.Wrap(disk, errorfs.InjectorFunc(cut)), memDir)
	must(t, l.Write(entries(258)))
	must(t, l.Close())
	close(survivors)

	before, formats := after(history[:3]...), map[int]int{}
	for survivor := range survivors {
		format, err := readFormat(survivor, memDir)
		must(t, err)
		if formats[format]++; format == 1 {
			wantContents(t, survivor, memDir, before)
		} else {
			wantContents(t, survivor, memDir, before, after(history[0], entries(255, 256, 257, 258)))
		}
	}
	if formats[1] == 0 || formats[formatVersion] == 0 {
		t.Fatalf("the cuts left these formats: %v", formats)
	}
}

func TestANewerFormatIsRefusedUntouched(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, formatFile), []byte("3\n"), 0o600))
	if _, _, err := Open(dir, nil); err == nil || !strings.Contains(err.Error(), "format 3") {
		t.Errorf("got %v", err)
	}
	if files, _ := os.ReadDir(dir); len(files) != 1 {
		t.Errorf("the folder now holds %v", files)
	}
}
