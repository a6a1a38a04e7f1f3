package catalog

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"exo/core/wire"
)

// maxCardBytes is several times the size of the longest real card.
const maxCardBytes = 16 << 10

// A Custom is a hand-written card.
type Custom struct {
	Path    string
	Listing wire.Listing
	// Digest changes with what the card says, and not with how it is spelled.
	Digest string
}

// ReadCustom reads the cards in and under a directory, which need not exist, and never writes there.
// Each problem names a file that was skipped.
func ReadCustom(dir string) (cards []Custom, problems []error) {
	pathOf := map[wire.ModelID]string{}
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		path := filepath.Join(dir, name)
		if errors.Is(err, fs.ErrNotExist) || (err == nil && !isCard(entry)) {
			return nil
		}
		var listing wire.Listing
		if err == nil {
			listing, err = readCard(path)
		}
		if first := pathOf[listing.Key()]; first != "" {
			err = fmt.Errorf("model_id is that of %s too", first)
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", path, err))
			return nil
		}
		pathOf[listing.Key()] = path
		digest := sha256.Sum256(wire.Marshal(wire.Entry{CustomCard: &wire.CustomCard{Listing: &listing}}))
		cards = append(cards, Custom{path, listing, fmt.Sprintf("%.8x", digest)})
		return nil
	})
	return cards, problems
}

// isCard passes over the hidden files that editors and macOS leave beside a card.
func isCard(entry fs.DirEntry) bool {
	return !entry.IsDir() && strings.EqualFold(filepath.Ext(entry.Name()), ".toml") && entry.Name()[0] != '.'
}

func readCard(path string) (wire.Listing, error) {
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > maxCardBytes) {
		return wire.Listing{}, fmt.Errorf("a card is a plain file of at most %d bytes", maxCardBytes)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return wire.Listing{}, err
	}
	keys, err := parse(data)
	if err != nil {
		return wire.Listing{}, err
	}
	return decode(keys)
}
