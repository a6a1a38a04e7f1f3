package uninstall

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gofrs/flock"
)

// The engine names what it builds after a hash of the inputs. uv names each Python after its version.
var (
	builtName  = regexp.MustCompile(`^[\w.-]+-[0-9a-f]{16}(\.so|\.tar\.gz)?(\.lock)?$`)
	pythonName = regexp.MustCompile(`^cpython-3\.\d+(\.\d+)?-(linux|macos)-`)
	uvFiles    = []string{".cache", ".gitignore", ".lock", ".temp"}
	subfolders = []string{"kernels", "llama.cpp", "python"}
)

// engineFiles lists what exo has built in a folder. Its user may have chosen one with other things in it,
// even a llama.cpp of their own.
func engineFiles(dir string) (paths []string) {
	add := func(dir string, ours func(name string) bool) (all bool) {
		entries, _ := os.ReadDir(dir) // It may not exist.
		before := len(paths)
		for _, entry := range entries {
			if ours(entry.Name()) {
				paths = append(paths, filepath.Join(dir, entry.Name()))
			}
		}
		return len(paths)-before == len(entries)
	}
	add(dir, func(name string) bool {
		return builtName.MatchString(name) && exists(filepath.Join(dir, strings.TrimSuffix(name, ".lock")+".lock"))
	})
	add(filepath.Join(dir, "kernels"), builtName.MatchString)
	add(filepath.Join(dir, "llama.cpp"), builtName.MatchString)
	built := len(paths)
	if !add(filepath.Join(dir, "python"), func(name string) bool { return pythonName.MatchString(name) || slices.Contains(uvFiles, name) }) || built == 0 {
		return paths[:built] // It is not only what uv fetched for exo.
	}
	return paths
}

// checkUnused fails if a node with another EXO_HOME shares the engine. Each locks the folders that it uses.
func checkUnused(paths []string) error {
	for _, path := range paths {
		lock := flock.New(path, flock.SetFlag(os.O_RDONLY))
		free, err := lock.TryLock()
		_ = lock.Close()
		if err == nil && !free {
			return fmt.Errorf("another exo is using %s. Stop it first", path)
		}
	}
	return nil
}

func removeEngine(dir string, paths []string) (err error) {
	for _, path := range paths {
		if err == nil { // A lock file sorts after its folder, and marks it for another try.
			err = os.RemoveAll(path)
		}
	}
	for _, name := range subfolders {
		removeIfEmpty(filepath.Join(dir, name))
	}
	removeIfEmpty(dir)
	return err
}
