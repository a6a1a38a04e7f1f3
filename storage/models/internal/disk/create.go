package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"exo/core/cluster"
	"exo/storage/models/internal/layout"
)

// Create has fill write a new model of about so many bytes, in the default directory. The model appears
// whole or not at all, and replaces none.
func (s *Store) Create(id cluster.ModelID, bytes int64, fill func(dir string) error) (cluster.LocalModel, error) {
	dir := root{dir: s.defaultDir}.folderOf(id)
	_, lookErr := s.LookUp(cluster.Card{Model: id})
	if _, err := os.Lstat(dir); lookErr == nil || !errors.Is(err, fs.ErrNotExist) {
		return cluster.LocalModel{}, fmt.Errorf(`there is a %s already: "exo rm %[1]s" deletes it`, id)
	}
	if err := errors.Join(layout.CheckID(string(id)), os.MkdirAll(s.defaultDir, 0o755)); err != nil {
		return cluster.LocalModel{}, err
	}
	if space, err := s.Space(s.defaultDir); err == nil && space.Available < bytes {
		return cluster.LocalModel{}, fmt.Errorf("%s needs about %d MiB, and %s has %d MiB free", id, bytes>>20, s.defaultDir, space.Available>>20)
	}
	draft, err := os.MkdirTemp(s.defaultDir, ".making-")
	if err != nil {
		return cluster.LocalModel{}, err
	}
	defer func() { _ = os.RemoveAll(draft) }() // It is gone if all went well.
	if err := fill(draft); err != nil {
		return cluster.LocalModel{}, err
	}
	if err := errors.Join(os.Chmod(draft, 0o755), os.Rename(draft, dir)); err != nil {
		return cluster.LocalModel{}, err
	}
	return s.LookUp(cluster.Card{Model: id})
}
