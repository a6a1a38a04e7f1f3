package access

import (
	"slices"
	"strings"

	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/internal/outbox"
)

// maxKeys bounds the valid keys, and so the values of a metric's label.
const maxKeys = 256

func validKeys(a cluster.Access, members map[cluster.NodeID]Ground) []cluster.APIKey {
	return slices.DeleteFunc(slices.Clone(a.Keys), func(key cluster.APIKey) bool { return key.Revoked || !issuedBy(key, members) })
}

func issuedBy(key cluster.APIKey, members map[cluster.NodeID]Ground) bool {
	return slices.ContainsFunc(key.Issuers, func(node cluster.NodeID) bool { return members[node] != "" })
}

// Keys returns the keys that are valid.
func (g *Gate) Keys() []cluster.APIKey { return g.keys }

func (g *Gate) publishKeys() {
	keys := validKeys(g.records(), g.grounds)
	if !slices.EqualFunc(keys, g.keys, func(a, b cluster.APIKey) bool { return a.Hash == b.Hash }) {
		g.out.Emit(effect.SetKeys{Keys: keys})
	}
	g.keys = keys
}

// named can return several keys, if they were created on two sides of a partition.
func (g *Gate) named(name string) []cluster.APIKey {
	return slices.DeleteFunc(slices.Clone(g.keys), func(key cluster.APIKey) bool { return !strings.EqualFold(key.Name, name) })
}

func (g *Gate) addKey(key cluster.APIKey) *cluster.StatusError {
	switch err := key.Validate(); {
	case err != nil:
		return statusError(cluster.Invalid, "%v", err)
	case slices.Contains([]string{cluster.LocalCaller, cluster.NetworkCaller, cluster.ClusterKeyCaller}, strings.ToLower(key.Name)):
		return statusError(cluster.Invalid, "the name %q stands for callers that have no named key: choose another", key.Name)
	case len(g.named(key.Name)) > 0:
		return statusError(cluster.Conflict, "there is a key named %q already: revoke it, or choose another name", key.Name)
	case len(g.keys) >= maxKeys:
		return statusError(cluster.Invalid, "the cluster has %d keys already: revoke one", maxKeys)
	}
	key.Issuers = []cluster.NodeID{g.self.Node}
	g.out.Eventf(effect.EventAccess, "made the API key %s, with the role %s", key.Name, key.Role)
	g.write(cluster.Access{Keys: []cluster.APIKey{key}})
	return nil
}

func (g *Gate) revokeKey(name string) *cluster.StatusError {
	keys := g.named(name)
	if len(keys) == 0 {
		return statusError(cluster.NotFound, "there is no key named %.70q", name)
	}
	for i := range keys {
		keys[i].Revoked = true
	}
	g.out.Eventf(effect.EventAccess, "revoked the API key %s", keys[0].Name)
	g.write(cluster.Access{Keys: keys})
	return nil
}

// InFlight returns this node's requests for the keys that have a limit.
func (g *Gate) InFlight() []cluster.KeyUse { return g.inFlight }

// acquire uses the peers' last reported counts, so simultaneous requests on several nodes can exceed the
// limit. Asking the master would be exact, but would make inference wait for elections.
func (g *Gate) acquire(hash string) *cluster.StatusError {
	i := slices.IndexFunc(g.keys, func(key cluster.APIKey) bool { return key.Hash == hash })
	if i < 0 {
		return statusError(cluster.Forbidden, "the API key has been revoked")
	}
	running := requestsOf(hash, g.inFlight)
	for peer := range g.peers.Others() {
		running += requestsOf(hash, peer.Status.KeyUse)
	}
	if key := g.keys[i]; key.MaxConcurrent > 0 && running >= key.MaxConcurrent {
		return statusError(cluster.Busy, "the API key %q is at its limit of %d concurrent requests", key.Name, key.MaxConcurrent)
	}
	g.count(hash, 1)
	return nil
}

func requestsOf(hash string, uses []cluster.KeyUse) int {
	if i := slices.IndexFunc(uses, func(use cluster.KeyUse) bool { return use.Hash == hash }); i >= 0 {
		return uses[i].Requests
	}
	return 0
}

func (g *Gate) count(hash string, change int) {
	requests := requestsOf(hash, g.inFlight) + change
	g.inFlight = slices.DeleteFunc(slices.Clone(g.inFlight), func(use cluster.KeyUse) bool { return use.Hash == hash })
	if requests > 0 {
		g.inFlight = append(g.inFlight, cluster.KeyUse{Hash: hash, Requests: requests})
	}
	g.out.StatusChanged(outbox.AtOnce)
}
