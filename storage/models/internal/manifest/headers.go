package manifest

import (
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// HeadersDir has the header of every weight file, so that a folder with one shard still describes the whole
// model. The runner's folder.py makes stubs from them for other ranks' files.
const HeadersDir = ".exo-headers"

// WriteHeaders stores the headers in a folder.
func (m Manifest) WriteHeaders(dir string) error {
	dir = filepath.Join(dir, HeadersDir)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for name, header := range m.Headers {
		// A runner may be reading the one that is there.
		if err := renameio.WriteFile(filepath.Join(dir, name), header, 0o644, renameio.WithTempDir(dir)); err != nil {
			return err
		}
	}
	return nil
}
