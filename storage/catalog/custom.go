package catalog

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"exo/core/cluster"
	"exo/core/codec"
)

// maxCardBytes is several times the size of the longest real card.
const maxCardBytes = 16 << 10

// A Custom is a hand-written card.
type Custom struct {
	Path  string
	Entry cluster.CatalogEntry
	// OnlyDefaults says that the Entry has only its model's id and sampling defaults.
	OnlyDefaults bool
	// Digest depends on the card's content, not on its formatting.
	Digest string
}

// ReadCustom reads the cards in and under a directory, which need not exist, and never writes there.
// Each problem names a file that was skipped.
func ReadCustom(dir string) (cards []Custom, problems []error) {
	pathOf := map[cluster.ModelID]string{}
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, file fs.DirEntry, err error) error {
		path := filepath.Join(dir, name)
		if errors.Is(err, fs.ErrNotExist) || (err == nil && !isCard(file)) {
			return nil
		}
		var entry cluster.CatalogEntry
		if err == nil {
			entry, err = readCard(path)
		}
		if first := pathOf[entry.Key()]; first != "" {
			err = fmt.Errorf("model_id is that of %s too", first)
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", path, err))
			return nil
		}
		pathOf[entry.Key()] = path
		digest := sha256.Sum256(codec.Marshal(cluster.Entry{CustomCard: &cluster.CustomCard{Entry: &entry}}))
		cards = append(cards, Custom{path, entry, entry.Card.Layers == 0, fmt.Sprintf("%.8x", digest)})
		return nil
	})
	return cards, problems
}

// isCard skips the hidden files that editors and macOS leave beside a card.
func isCard(entry fs.DirEntry) bool {
	return !entry.IsDir() && strings.EqualFold(filepath.Ext(entry.Name()), ".toml") && entry.Name()[0] != '.'
}

func readCard(path string) (cluster.CatalogEntry, error) {
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > maxCardBytes) {
		return cluster.CatalogEntry{}, fmt.Errorf("a card is a plain file of at most %d bytes", maxCardBytes)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return cluster.CatalogEntry{}, err
	}
	keys, err := parse(data)
	if err != nil {
		return cluster.CatalogEntry{}, err
	}
	if len(keys) == 2 && keys["model_id"] != nil && keys["sampling_defaults"] != nil {
		return decodeDefaults(keys)
	}
	return decode(keys)
}
