package models

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"exo/core/wire"
)

const (
	// linksDir, in the default root, has a link to each folder that a user has named.
	linksDir = ".linked"
	// localOwner begins the ids of those folders, which mean nothing to the hub.
	localOwner     = "local/"
	hubCachePrefix = "models--"
)

var unfitForID = regexp.MustCompile(`\W{2,}|[^\w.-]`)

// snapshotIn returns the folder of the main branch in a repository of the Hugging Face cache.
func snapshotIn(repo string) string {
	ref, _ := os.ReadFile(filepath.Join(repo, "refs", mainBranch))
	commit := strings.TrimSpace(string(ref))
	if !commitPattern.MatchString(commit) {
		commit = mainBranch // No snapshot has that name, so the model is absent.
	}
	return filepath.Join(repo, "snapshots", commit)
}

// IsPath reports whether a name on the command line means a folder. No model's id does.
func IsPath(name string) bool { return filepath.IsAbs(name) || strings.HasPrefix(name, ".") }

// Link makes the model in any folder one of the store's, where it is, and returns its id.
func (s *Store) Link(path string) (wire.ModelID, error) {
	dir, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	files, _, err := listFolder(dir)
	if err == nil {
		_, err = describeFolder(dir, wire.ModelID(path), files)
	}
	links := root{dir: filepath.Join(s.config.DefaultDir, linksDir)}
	if err == nil {
		err = os.MkdirAll(links.dir, 0o755)
	}
	if err != nil {
		return "", fmt.Errorf("cannot use the folder %s: %w", path, err)
	}
	name := unfitForID.ReplaceAllString(filepath.Base(dir), "-")
	if name = strings.Trim(name[:min(len(name), 80)], ".-"); name == "" {
		name = "model"
	}
	for n, id := 2, wire.ModelID(localOwner+name); ; n, id = n+1, wire.ModelID(fmt.Sprintf("%s%s-%d", localOwner, name, n)) {
		// A copy of a peer's folder of that name would be found before the link.
		if slices.ContainsFunc(s.roots, func(r root) bool { _, taken := sizeOf(r.folderOf(id)); return taken && r.dir != links.dir }) {
			continue
		}
		if target, _ := os.Readlink(links.folderOf(id)); target == dir {
			return id, nil
		}
		if err := os.Symlink(dir, links.folderOf(id)); !errors.Is(err, fs.ErrExist) {
			return id, err
		}
	}
}
