package runner

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"os"

	"exo/core/cluster"
)

// A DiskCache is the folder in which runners keep the KV of long prompts. With no Bytes, they keep none.
type DiskCache struct {
	Dir   string
	Bytes int64
	// Derive returns a secret for each purpose.
	Derive func(purpose string) []byte
}

// Clear removes all that is cached. Runners make the folder again.
func (d DiskCache) Clear() error { return os.RemoveAll(d.Dir) }

type diskCache struct {
	Dir    string `json:"dir"`
	Bytes  int64  `json:"bytes"`
	Secret string `json:"secret"`
}

// of gives a model's weights a secret of their own, so that no other weights find their KV.
func (d DiskCache) of(card cluster.Card) *diskCache {
	if d.Bytes == 0 {
		return nil
	}
	purpose := fmt.Sprintf("%q %q", card.Model, cmp.Or(card.Revision, card.Stamp))
	return &diskCache{d.Dir, d.Bytes, hex.EncodeToString(d.Derive(purpose))}
}
