package trust

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// KeyVariable overrides the key file when it is set.
const KeyVariable = "EXO_CLUSTER_KEY"

// A key's file has three words: its format, the key, and a checksum of the key.
const (
	formatName   = "exo-cluster-key-v"
	format       = formatName + "1"
	maxFileBytes = 64 << 10
)

// LoadKey returns the node's cluster key, or nil if it has none. An unusable key is an error, since running
// without it would admit every local process.
func LoadKey(path string) (*Key, error) {
	if text := os.Getenv(KeyVariable); text != "" {
		key, err := ParseKey(text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", KeyVariable, err)
		}
		return key, nil
	}
	// Lstat, because a dangling link, as to an unmounted drive, must not count as having no key.
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the cluster key: %w", err)
	}
	defer file.Close()
	words, err := readWords(file)
	var key *Key
	if err == nil {
		key, err = fromFile(words)
	}
	if err != nil {
		return nil, fmt.Errorf(`cannot use the cluster key in %s: %w. Run "exo key set" to replace it, or "exo key remove" to do without`, path, err)
	}
	return key, nil
}

// ReadKey reads a bare key, or the content of a key file.
func ReadKey(r io.Reader) (*Key, error) {
	words, err := readWords(r)
	if err != nil {
		return nil, err
	}
	if len(words) > 0 && strings.HasPrefix(words[0], formatName) {
		return fromFile(words)
	}
	return ParseKey(strings.Join(words, " "))
}

func readWords(r io.Reader) ([]string, error) {
	text, err := io.ReadAll(transform.NewReader(io.LimitReader(r, maxFileBytes), unicode.BOMOverride(transform.Nop)))
	return strings.Fields(string(text)), err
}

func fromFile(words []string) (*Key, error) {
	switch {
	case len(words) > 0 && strings.HasPrefix(words[0], formatName) && words[0] != format:
		return nil, errors.New("it is in a format that this release does not know")
	case len(words) != 3 || words[0] != format || words[2] != checksum(words[1]):
		return nil, errors.New("it is damaged")
	}
	return ParseKey(words[1])
}

func checksum(key string) string { return fmt.Sprintf("%.4x", sha256.Sum256([]byte(key))) }

// Save replaces the key file atomically, with mode 0600.
func (k *Key) Save(path string) error {
	folder := filepath.Dir(path)
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	// renameio.WriteFile would keep the old file's mode.
	pending, err := renameio.TempFile(folder, path)
	if err != nil {
		return err
	}
	defer func() { _ = pending.Cleanup() }()
	if _, err := fmt.Fprintf(pending, "%s\n%s\n%s\n", format, k.text, checksum(k.text)); err != nil {
		return err
	}
	if err := pending.CloseAtomicallyReplace(); err != nil {
		return err
	}
	// renameio syncs only the file. Sync the directory too, so that a power cut cannot lose the key.
	dir, err := os.Open(folder)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
