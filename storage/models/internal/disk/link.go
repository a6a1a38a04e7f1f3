package disk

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
	"exo/storage/models/internal/layout"
	"exo/storage/models/internal/manifest"
)

const (
	// linksDir, in the default root, has a link to each folder that a user has named.
	linksDir       = ".linked"
	hubCachePrefix = "models--"
)

var invalidIDChars = regexp.MustCompile(`\W{2,}|[^\w.-]`)

// Link adds the model in any folder to the store by a symbolic link, and returns its id.
func (s *Store) Link(path string) (cluster.ModelID, error) {
	dir, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	files, _, err := listFolder(dir)
	if err == nil {
		_, err = describeFolder(dir, cluster.ModelID(path), files)
	}
	links := root{dir: filepath.Join(s.defaultDir, linksDir)}
	if err == nil {
		err = os.MkdirAll(links.dir, 0o755)
	}
	if err != nil {
		return "", fmt.Errorf("cannot use the folder %s: %w", path, err)
	}
	name := invalidIDChars.ReplaceAllString(filepath.Base(dir), "-")
	if name = strings.Trim(name[:min(len(name), 80)], ".-"); name == "" {
		name = "model"
	}
	id := cluster.ModelID(layout.LocalOwner + name + "-" + folderVersion(dir, files))
	earlier, _ := os.ReadDir(links.dir)
	for _, entry := range earlier {
		link := filepath.Join(links.dir, entry.Name())
		if target, _ := os.Readlink(link); target == dir && link != links.folderOf(id) {
			err = errors.Join(err, os.Remove(link)) // Its id is that of the folder's earlier weights.
		}
	}
	if linkErr := os.Symlink(dir, links.folderOf(id)); !errors.Is(linkErr, fs.ErrExist) {
		err = errors.Join(err, linkErr)
	}
	return id, err
}

// folderVersion takes the place of a revision in a linked model's id. Without it, a split could mix a
// peer's copy of the old weights with the new ones, or two folders of the same name.
func folderVersion(dir string, files []manifest.File) string {
	digest := sha256.New()
	fmt.Fprintln(digest, dir)
	for _, f := range files {
		if info, err := os.Stat(f.In(dir)); err == nil && (layout.Weights.Match(f.Path) || layout.OfDiffusion(f.Path)) {
			fmt.Fprintln(digest, f.Path, f.Size, info.ModTime().UnixNano())
		}
	}
	return fmt.Sprintf("%.4x", digest.Sum(nil))
}
