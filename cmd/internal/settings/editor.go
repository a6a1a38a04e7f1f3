package settings

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

	"exo/http/overview"
)

// editable has the keys that the dashboard may write, and reads each from the flags that a file has set.
var editable = map[string]func(*Flags) any{
	"models-dir":           func(f *Flags) any { return f.modelsDir },
	"extra-models-dir":     func(f *Flags) any { return append([]string{}, f.extraDirs...) },
	"read-only-models-dir": func(f *Flags) any { return append([]string{}, f.readOnlyDirs...) },
	"offline":              func(f *Flags) any { return f.settings.Offline },
	"image-models":         func(f *Flags) any { return f.settings.ImageModels },
	"drain-on-battery":     func(f *Flags) any { return f.settings.DrainOnBattery },
	hubTokenKey:            func(f *Flags) any { return f.settings.HubToken },
	"reserve-memory":       func(f *Flags) any { return f.settings.ReserveMemory.withUnit() },
}

// An Editor changes a running node's config.toml, and keeps the file's other lines and its comments.
type Editor struct {
	running Settings
	mu      sync.Mutex
}

// NewEditor returns the editor for a node with these settings.
func NewEditor(running Settings) *Editor { return &Editor{running: running} }

func editableValues(fileOnly *Flags) map[string]any {
	values := map[string]any{}
	for key, read := range editable {
		values[key] = read(fileOnly)
	}
	return values
}

// Read returns what the file says now.
func (e *Editor) Read() (overview.Settings, error) {
	data, err := readConfig(e.running.ConfigFile)
	if err != nil {
		return overview.Settings{}, err
	}
	return e.describe(data)
}

func (e *Editor) describe(data []byte) (overview.Settings, error) {
	env, err := newEnvironment()
	if err != nil {
		return overview.Settings{}, err
	}
	flags := defaultFlags()
	flags.settings.Paths = env.paths()
	flags.settings.ConfigFile = e.running.ConfigFile
	if err := flags.applyFile(env, data); err != nil {
		return overview.Settings{}, err
	}
	values := flags.settings.fromFile
	described := overview.Settings{
		File: e.running.ConfigFile, Values: maps.Clone(values), Overridden: e.running.overridden, DefaultModelsDir: flags.settings.DefaultModelsDir,
		RestartNeeded: !reflect.DeepEqual(values, e.running.fromFile),
	}
	described.Values[hubTokenKey] = values[hubTokenKey] != ""
	return described, nil
}

// Change sets keys, and removes those that are nil, false or empty. It writes nothing unless a node would
// start with the result.
func (e *Editor) Change(changes map[string]any) (overview.Settings, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	path := e.running.ConfigFile
	data, err := readConfig(path)
	if err != nil {
		return overview.Settings{}, err
	}
	before, err := e.describe(data)
	if err != nil {
		return overview.Settings{}, err
	}
	for _, key := range slices.Sorted(maps.Keys(changes)) {
		if editable[key] == nil {
			return overview.Settings{}, fmt.Errorf("%.40q is not one of %s", key, strings.Join(slices.Sorted(maps.Keys(editable)), ", "))
		}
		if data, err = setKey(path, data, key, changes[key]); err != nil {
			return overview.Settings{}, err
		}
	}
	after, err := e.describe(data)
	if err == nil {
		err = checkFolders(before, after)
	}
	if err != nil {
		return overview.Settings{}, withoutPlace(path, err)
	}
	if old := modelsDir(before); old != modelsDir(after) && !slices.Contains(folders(after), old) && hasEntries(old) {
		// Otherwise its models would seem to be gone.
		if data, err = setKey(path, data, "extra-models-dir", append(after.Values["extra-models-dir"].([]string), old)); err != nil {
			return overview.Settings{}, err
		}
	}
	if err := writePrivate(path, data); err != nil {
		return overview.Settings{}, err
	}
	return e.describe(data)
}

// writePrivate replaces a file, or the one that it links to.
func writePrivate(path string, data []byte) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := renameio.NewPendingFile(path, renameio.WithStaticPermissions(0o600))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	if _, err := file.Write(data); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}

// withoutPlace drops the file's name and line from an error about text that was never written.
func withoutPlace(path string, err error) error {
	first, _, _ := strings.Cut(err.Error(), "\n")
	if rest, placed := strings.CutPrefix(first, path+":"); placed {
		_, first, _ = strings.Cut(rest, " ")
	}
	return errors.New(first)
}

func modelsDir(s overview.Settings) string {
	return cmp.Or(s.Values["models-dir"].(string), s.DefaultModelsDir)
}

func folders(s overview.Settings) []string {
	return slices.Concat(s.Values["extra-models-dir"].([]string), s.Values["read-only-models-dir"].([]string))
}

func hasEntries(dir string) bool {
	entries, _ := os.ReadDir(dir)
	return len(entries) > 0
}

// checkFolders looks only at new ones, since an old one's drive may be unplugged.
func checkFolders(before, after overview.Settings) error {
	for _, dir := range folders(after) {
		if _, err := os.ReadDir(dir); err != nil && !slices.Contains(folders(before), dir) {
			return fmt.Errorf("cannot read the folder %s: %w", dir, errors.Unwrap(err))
		}
	}
	if dir := modelsDir(after); dir != modelsDir(before) {
		if err := cmp.Or(os.MkdirAll(dir, 0o755), unix.Access(dir, unix.W_OK)); err != nil {
			return fmt.Errorf("cannot write to the folder %s: %w", dir, cmp.Or(errors.Unwrap(err), err))
		}
	}
	return nil
}

func readConfig(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}
