package disk

import (
	"fmt"

	"exo/core/cluster"
	"exo/storage/models/internal/inspect"
	"exo/storage/models/internal/integrity"
)

// Template returns the chat template in the first copy of a model that has one to read, or "" if the model has none.
func (s *Store) Template(id cluster.ModelID) (string, error) {
	for found := range s.copies(id) {
		dir := found.model.Dir
		if found.part != nil {
			dir = found.part.Dir
		}
		if found.complete && len(found.parts) > 0 {
			first := found.parts[0]
			_, first.Size, _ = integrity.StateOf(first, dir)
			return inspect.GGUFTemplate(inspect.Folder(dir, id, nil), first)
		}
		if files, _, err := listFolder(dir); err == nil {
			if template, err := inspect.Template(inspect.Folder(dir, id, files)); template != "" || found.complete {
				return template, err
			}
		}
	}
	return "", fmt.Errorf("this node has no chat template of %s", id)
}
