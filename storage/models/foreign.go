package models

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"exo/core/cluster"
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
func (s *Store) Link(path string) (cluster.ModelID, error) {
	dir, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	files, _, err := listFolder(dir)
	if err == nil {
		_, err = describeFolder(dir, cluster.ModelID(path), files)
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
	id := cluster.ModelID(localOwner + name + "-" + stamp(dir, files))
	earlier, _ := os.ReadDir(links.dir)
	for _, entry := range earlier {
		link := filepath.Join(links.dir, entry.Name())
		if target, _ := os.Readlink(link); target == dir && link != links.folderOf(id) {
			err = errors.Join(err, os.Remove(link)) // Its id names weights that the folder has no more.
		}
	}
	if linkErr := os.Symlink(dir, links.folderOf(id)); !errors.Is(linkErr, fs.ErrExist) {
		err = errors.Join(err, linkErr)
	}
	return id, err
}

// stamp stands in for a revision. Without it, a split could mix a peer's copy of the old weights with
// the new ones, or two folders of one name.
func stamp(dir string, files []file) string {
	digest := sha256.New()
	fmt.Fprintln(digest, dir)
	for _, f := range files {
		if info, err := os.Stat(f.in(dir)); err == nil && (matches(f.Path, weightPatterns) || ofDiffusion(f.Path)) {
			fmt.Fprintln(digest, f.Path, f.Size, info.ModTime().UnixNano())
		}
	}
	return fmt.Sprintf("%.4x", digest.Sum(nil))
}
