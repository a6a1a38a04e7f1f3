package access

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"sync"

	"exo/core/cluster"
)

// keyPrefix distinguishes real keys from the placeholders that clients send.
const keyPrefix = "exo-key-"

// NewSecret returns a random key and its hash. The key has enough entropy that a fast hash is safe.
func NewSecret() (secret, hash string) {
	secret = keyPrefix + rand.Text()
	return secret, hashOf(secret)
}

func hashOf(secret string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(secret))) }

// A Keyring holds the keys that are valid. The zero value has none, and is safe for concurrent use.
type Keyring struct {
	mu     sync.RWMutex
	byHash map[string]keyEntry
}

type keyEntry struct {
	cluster.APIKey
	revoked context.Context
	revoke  context.CancelFunc
}

// Set replaces the keys, and cancels the requests of any that it drops.
func (k *Keyring) Set(keys []cluster.APIKey) {
	k.mu.Lock()
	defer k.mu.Unlock()
	former := k.byHash
	k.byHash = map[string]keyEntry{}
	for _, key := range keys {
		entry, ok := former[key.Hash]
		if !ok {
			entry.APIKey = key
			entry.revoked, entry.revoke = context.WithCancel(context.Background())
		}
		k.byHash[key.Hash] = entry
		delete(former, key.Hash)
	}
	for _, entry := range former {
		entry.revoke()
	}
}

func (k *Keyring) find(hash string) (keyEntry, bool) {
	k.mu.RLock()
	defer k.mu.RUnlock()
	key, ok := k.byHash[hash]
	return key, ok
}
