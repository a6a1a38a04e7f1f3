package access

import (
	"cmp"
	"slices"

	"exo/core/cluster"
)

// merge is commutative, associative and idempotent, so nodes that have seen the same records agree.
func merge(a, b cluster.Access) cluster.Access {
	return cluster.Access{
		Nodes:    union(a.Nodes, b.Nodes, func(x, y cluster.NodeRecord) int { return cmp.Compare(x.Node, y.Node) }, mergeNode),
		Pairings: union(a.Pairings, b.Pairings, comparePairings, mergePairing),
		Keys:     union(a.Keys, b.Keys, func(x, y cluster.APIKey) int { return cmp.Compare(x.Hash, y.Hash) }, mergeKey),
	}
}

// union sorts the items of both lists, and combines those that compare equal.
func union[T any](a, b []T, compare func(T, T) int, combine func(T, T) T) (merged []T) {
	all := slices.Concat(a, b)
	slices.SortFunc(all, compare)
	for _, item := range all {
		if last := len(merged) - 1; last >= 0 && compare(merged[last], item) == 0 {
			merged[last] = combine(merged[last], item)
		} else {
			merged = append(merged, item)
		}
	}
	return merged
}

func mergeNode(a, b cluster.NodeRecord) cluster.NodeRecord {
	removed := a.Removed || b.Removed
	// Versions can tie if a node has lost its disk, so the other fields break the tie.
	if cmp.Or(cmp.Compare(a.Version, b.Version), cmp.Compare(a.Name, b.Name), cmp.Compare(a.ClusterKey, b.ClusterKey), compareBools(a.Open, b.Open)) < 0 {
		a = b
	}
	a.Removed = removed
	return a
}

func comparePairings(a, b cluster.Pairing) int {
	return cmp.Or(cmp.Compare(a.Inviter, b.Inviter), cmp.Compare(a.Joiner, b.Joiner), compareBools(a.Local, b.Local), cmp.Compare(a.Addr, b.Addr))
}

func mergePairing(a, _ cluster.Pairing) cluster.Pairing { return a }

// mergeKey assumes that keys with one hash have the same name, role and limit.
func mergeKey(a, b cluster.APIKey) cluster.APIKey {
	a.Issuers = slices.Compact(slices.Sorted(slices.Values(slices.Concat(a.Issuers, b.Issuers))))
	a.Revoked = a.Revoked || b.Revoked
	return a
}

func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}
