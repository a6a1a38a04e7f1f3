package disk

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"exo/core/cluster"
	"exo/storage/models/internal/foreign"
	"exo/storage/models/internal/inspect"
	"exo/storage/models/internal/layout"
	"exo/storage/models/internal/manifest"
)

const (
	// linksDir, in the default root, has a link to each folder or file that a user has named.
	linksDir       = ".linked"
	hubCachePrefix = "models--"
)

var invalidIDChars = regexp.MustCompile(`\W{2,}|[^\w.-]`)

// Link adds the model in any folder or GGUF file to the store by a symbolic link, and returns its id.
func (s *Store) Link(path string) (cluster.ModelID, error) {
	target, name, version, err := examine(path)
	links := root{dir: filepath.Join(s.defaultDir, linksDir)}
	if err == nil {
		err = os.MkdirAll(links.dir, 0o755)
	}
	if err != nil {
		return "", err
	}
	name = invalidIDChars.ReplaceAllString(name, "-")
	if name = strings.Trim(name[:min(len(name), 80)], ".-"); name == "" {
		name = "model"
	}
	id := cluster.ModelID(layout.LocalOwner + name + "-" + version)
	earlier, _ := os.ReadDir(links.dir)
	for _, entry := range earlier {
		link := filepath.Join(links.dir, entry.Name())
		if former, _ := os.Readlink(link); former == target && link != links.folderOf(id) {
			err = errors.Join(err, os.Remove(link)) // Its id is that of the folder's earlier weights.
		}
	}
	if linkErr := os.Symlink(target, links.folderOf(id)); !errors.Is(linkErr, fs.ErrExist) {
		err = errors.Join(err, linkErr)
	}
	return id, err
}

// Linked returns the id of the link to a folder or a GGUF file, even if its weights have changed or gone since.
func (s *Store) Linked(path string) (cluster.ModelID, error) {
	target, _, _, err := examine(path)
	if err != nil {
		target, _ = filepath.Abs(path) // On an error, it matches no link.
	}
	links := root{dir: filepath.Join(s.defaultDir, linksDir)}
	entries, _ := os.ReadDir(links.dir)
	for _, entry := range entries {
		linked, _ := os.Readlink(filepath.Join(links.dir, entry.Name()))
		if id, ok := links.idOfFolder(entry.Name()); ok && linked != "" && (linked == target || sameFile(linked, target)) {
			return id, nil
		}
	}
	return "", fmt.Errorf("%s is not served from this computer", path)
}

// examine returns what to link for a path, and the halves of its id. Of a folder that has only a GGUF model, it
// takes the default quantization.
func examine(path string) (target, name, version string, err error) {
	if target, err = filepath.Abs(path); err != nil {
		return "", "", "", err
	}
	info, err := os.Stat(target)
	if _, _, parts := cluster.GGUFPart(target); (err == nil && !info.IsDir()) || (err != nil && parts > 0) {
		return examineGGUF(path, target)
	}
	files, _, err := listFolder(target)
	var card cluster.Card
	if err == nil {
		card, err = describeFolder(target, cluster.ModelID(path), files)
	}
	if err == nil {
		weights := slices.DeleteFunc(files, func(f manifest.File) bool {
			return !layout.Weights.Match(f.Path) && !layout.OfDiffusion(f.Path) && f.Path != layout.WhisperWeights &&
				(card.Kind != cluster.LoRAAdapter || !layout.AdapterWeights.Match(f.Path))
		})
		return target, filepath.Base(target), folderVersion(target, weights), nil
	}
	if !manifest.Exists(target) && !slices.ContainsFunc(files, func(f manifest.File) bool { return layout.Weights.Match(f.Path) }) {
		if file, ambiguous := foreign.DefaultIn(target); ambiguous != nil {
			err = ambiguous
		} else if file != "" {
			return examineGGUF(path, file)
		}
	}
	return "", "", "", fmt.Errorf("cannot use the folder %s: %w", path, err)
}

func examineGGUF(path, file string) (target, name, version string, err error) {
	model, err := foreign.AtPath(cluster.ModelID(path), file)
	if err == nil {
		err = checkNoHoles(model)
	}
	if err == nil {
		_, err = describeGGUF(inspect.Folder(model.Dir, model.ID, model.Parts))
	}
	if err != nil {
		return "", "", "", fmt.Errorf("cannot use %s: %w", path, err)
	}
	stem, _, _ := cluster.GGUFPart(file)
	return model.Parts[0].In(model.Dir), cmp.Or(stem, filepath.Base(file)), folderVersion(model.Dir, model.Parts), nil
}

// folderVersion takes the place of a revision in a linked model's id. Without it, a split could mix a
// peer's copy of the old weights with the new ones, or two folders of the same name.
func folderVersion(dir string, files []manifest.File) string {
	digest := sha256.New()
	fmt.Fprintln(digest, dir)
	for _, f := range files {
		if info, err := os.Stat(f.In(dir)); err == nil {
			fmt.Fprintln(digest, f.Path, f.Size, info.ModTime().UnixNano())
		}
	}
	return fmt.Sprintf("%.4x", digest.Sum(nil))
}
