package trust

import (
	"crypto/hkdf"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
)

const (
	minKeyLength, maxKeyLength = 32, 256
	// minPatterns is how many distinct runs of four characters a key needs. A random key of minimum length
	// has about 29.
	minPatterns = 24
	// pbkdf2Iterations slows down brute force on a key that a person chose.
	pbkdf2Iterations = 100_000
)

var keyCharacters = regexp.MustCompile(`^[!-~]*$`)

// A Key is a cluster key. Formatting or logging one does not show it.
type Key struct {
	text string
	root func() ([]byte, error) // PBKDF2 is slow, so it runs once.
}

func newKey(text string) *Key {
	return &Key{text, sync.OnceValues(func() ([]byte, error) {
		return pbkdf2.Key(sha256.New, text, []byte("exo cluster key 1"), pbkdf2Iterations, sha256.Size)
	})}
}

// NewKey returns a random key.
func NewKey() *Key { return newKey("exo-cluster-" + rand.Text() + rand.Text()) }

// ParseKey accepts any text that could be random. Its errors do not quote the text.
func ParseKey(text string) (*Key, error) {
	const advice = `; "exo key create" makes a good one`
	switch text = strings.TrimSpace(text); {
	case strings.HasPrefix(text, apiPrefix) || strings.HasPrefix(text, "exo-key-"):
		return nil, errors.New(`that is an API key; "exo key show" prints the cluster key`)
	case !keyCharacters.MatchString(text):
		return nil, errors.New("a cluster key is one word of ASCII letters, digits and punctuation" + advice)
	case len(text) < minKeyLength || len(text) > maxKeyLength:
		return nil, fmt.Errorf("a cluster key has %d to %d characters, not %d%s", minKeyLength, maxKeyLength, len(text), advice)
	case patterns(text) < minPatterns:
		return nil, errors.New("that cluster key is too regular to be safe" + advice)
	}
	return newKey(text), nil
}

// patterns counts runs by the differences between their characters, so "abcd" and "5678" are one pattern.
func patterns(text string) int {
	seen := map[[3]byte]bool{}
	for i := range len(text) - 3 {
		seen[[3]byte{text[i+1] - text[i], text[i+2] - text[i+1], text[i+3] - text[i+2]}] = true
	}
	return len(seen)
}

// Reveal returns the key's text.
func (k *Key) Reveal() string { return k.text }

// Format hides the key from every fmt verb.
func (k *Key) Format(f fmt.State, _ rune) { fmt.Fprint(f, "(a cluster key)") }

const apiPrefix = "exo-api-"

// API derives the API key, which reveals neither the cluster key nor the mesh secret. It is empty for a nil
// key.
func (k *Key) API() string {
	if k == nil {
		return ""
	}
	return apiPrefix + hex.EncodeToString(k.derive("api")[:24])
}

// Mesh derives the secret with which nodes authenticate each other. It is nil for a nil key.
func (k *Key) Mesh() []byte {
	if k == nil {
		return nil
	}
	return k.derive("mesh")
}

// Fingerprint lets members tell which nodes share the key, and grants no access. It is empty for a nil key.
func (k *Key) Fingerprint() string {
	if k == nil {
		return ""
	}
	return hex.EncodeToString(k.derive("fingerprint")[:8])
}

func (k *Key) derive(purpose string) []byte {
	root, err := k.root()
	if err == nil {
		root, err = hkdf.Expand(sha256.New, root, purpose, sha256.Size)
	}
	if err != nil {
		panic(err) // Only a wrong length could cause it.
	}
	return root
}
