package access

import (
	"slices"
	"strings"

	"exo/core/effect"
	"exo/core/internal/outbox"
	"exo/core/wire"
)

// maxKeys bounds the valid keys, and so the values of a metric's label.
const maxKeys = 256

func validKeys(a wire.Access, members map[wire.NodeID]Ground) []wire.APIKey {
	return slices.DeleteFunc(slices.Clone(a.Keys), func(key wire.APIKey) bool { return key.Revoked || !issuedBy(key, members) })
}

func issuedBy(key wire.APIKey, members map[wire.NodeID]Ground) bool {
	return slices.ContainsFunc(key.Issuers, func(node wire.NodeID) bool { return members[node] != "" })
}

// Keys returns the keys that are valid.
func (g *Gate) Keys() []wire.APIKey { return g.keys }

func (g *Gate) publishKeys() {
	keys := validKeys(g.records(), g.grounds)
	if !slices.EqualFunc(keys, g.keys, func(a, b wire.APIKey) bool { return a.Hash == b.Hash }) {
		g.out.Emit(effect.SetKeys{Keys: keys})
	}
	g.keys = keys
}

// named can return several keys, made on two sides of a split.
func (g *Gate) named(name string) []wire.APIKey {
	return slices.DeleteFunc(slices.Clone(g.keys), func(key wire.APIKey) bool { return !strings.EqualFold(key.Name, name) })
}

func (g *Gate) addKey(key wire.APIKey) *wire.Refusal {
	switch err := key.Check(); {
	case err != nil:
		return refusal(wire.Invalid, "%v", err)
	case slices.Contains([]string{wire.LocalCaller, wire.NetworkCaller, wire.ClusterKeyCaller}, strings.ToLower(key.Name)):
		return refusal(wire.Invalid, "the name %q stands for callers that have no named key: choose another", key.Name)
	case len(g.named(key.Name)) > 0:
		return refusal(wire.Conflict, "there is a key named %q already: revoke it, or choose another name", key.Name)
	case len(g.keys) >= maxKeys:
		return refusal(wire.Invalid, "the cluster has %d keys already: revoke one", maxKeys)
	}
	key.Issuers = []wire.NodeID{g.self.Node}
	g.out.Note(effect.NoteAccess, "made the API key %s, with the role %s", key.Name, key.Role)
	g.write(wire.Access{Keys: []wire.APIKey{key}})
	return nil
}

func (g *Gate) revokeKey(name string) *wire.Refusal {
	keys := g.named(name)
	if len(keys) == 0 {
		return refusal(wire.NotFound, "there is no key named %.70q", name)
	}
	for i := range keys {
		keys[i].Revoked = true
	}
	g.out.Note(effect.NoteAccess, "revoked the API key %s", keys[0].Name)
	g.write(wire.Access{Keys: keys})
	return nil
}

// InFlight returns this node's requests for the keys that have a limit.
func (g *Gate) InFlight() []wire.KeyUse { return g.inFlight }

// acquire goes by what the peers last said, so requests that reach several nodes in the same
// instant can pass the limit together. Asking the master would make inference wait for elections.
func (g *Gate) acquire(hash string) *wire.Refusal {
	i := slices.IndexFunc(g.keys, func(key wire.APIKey) bool { return key.Hash == hash })
	if i < 0 {
		return refusal(wire.Forbidden, "the API key has been revoked")
	}
	running := requestsOf(hash, g.inFlight)
	for peer := range g.peers.Others() {
		running += requestsOf(hash, peer.Reading.KeyUse)
	}
	if key := g.keys[i]; key.MaxConcurrent > 0 && running >= key.MaxConcurrent {
		return refusal(wire.Busy, "the API key %q is at its limit of %d concurrent requests", key.Name, key.MaxConcurrent)
	}
	g.count(hash, 1)
	return nil
}

func requestsOf(hash string, uses []wire.KeyUse) int {
	if i := slices.IndexFunc(uses, func(use wire.KeyUse) bool { return use.Hash == hash }); i >= 0 {
		return uses[i].Requests
	}
	return 0
}

func (g *Gate) count(hash string, change int) {
	requests := requestsOf(hash, g.inFlight) + change
	g.inFlight = slices.DeleteFunc(slices.Clone(g.inFlight), func(use wire.KeyUse) bool { return use.Hash == hash })
	if requests > 0 {
		g.inFlight = append(g.inFlight, wire.KeyUse{Hash: hash, Requests: requests})
	}
	g.out.Announce(outbox.AtOnce)
}
