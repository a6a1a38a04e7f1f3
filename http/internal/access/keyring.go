package access

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"sync"

	"exo/core/cluster"
)

// keyPrefix tells a named key from the placeholders that clients send.
const keyPrefix = "exo-key-"

// NewSecret returns a random key and its hash. It is beyond guessing, so a quick hash will do.
func NewSecret() (secret, hash string) {
	secret = keyPrefix + rand.Text()
	return secret, hashOf(secret)
}

func hashOf(secret string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(secret))) }

// A Keyring holds the keys that are valid. The zero value has none, and is safe for concurrent use.
type Keyring struct {
	mu     sync.RWMutex
	byHash map[string]heldKey
}

type heldKey struct {
	cluster.APIKey
	revoked context.Context
	revoke  context.CancelFunc
}

// Set replaces the keys, and ends the requests of those that it leaves out.
func (k *Keyring) Set(keys []cluster.APIKey) {
	k.mu.Lock()
	defer k.mu.Unlock()
	former := k.byHash
	k.byHash = map[string]heldKey{}
	for _, key := range keys {
		held, ok := former[key.Hash]
		if !ok {
			held.APIKey = key
			held.revoked, held.revoke = context.WithCancel(context.Background())
		}
		k.byHash[key.Hash] = held
		delete(former, key.Hash)
	}
	for _, held := range former {
		held.revoke()
	}
}

func (k *Keyring) find(hash string) (heldKey, bool) {
	k.mu.RLock()
	defer k.mu.RUnlock()
	key, ok := k.byHash[hash]
	return key, ok
}
