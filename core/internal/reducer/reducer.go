// Package reducer folds log entries into a state.
//
// No function here changes its arguments. States share whatever did not change, so an old one stays
// valid for whoever still holds it.
package reducer

import (
	"cmp"
	"slices"

	"exo/core/cluster"
)

// Apply returns the state after one more entry.
func Apply(s cluster.State, e cluster.Entry) cluster.State {
	s.Index = e.Index
	switch {
	case e.Record != nil:
		s.Records = with(s.Records, *e.Record, cluster.Record.Key)
		if e.Record.Spec == nil {
			s.Instances = without(s.Instances, e.Record.ID, cluster.Instance.Key)
		} else if instance, _ := s.Instance(e.Record.ID); instance.OnDemand != nil {
			instance.OnDemand = nil // A user has asked for it to stay.
			s.Instances = with(s.Instances, instance, cluster.Instance.Key)
		}
	case e.Joined != nil:
		s.Members = with(s.Members, *e.Joined, cluster.Member.Key)
		s.Expected = without(s.Expected, e.Joined.Node, itself)
	case e.Expected != "":
		s.Expected = with(s.Expected, e.Expected, itself)
	case e.Left != "":
		s.Members = without(s.Members, e.Left, cluster.Member.Key)
		s.Expected = without(s.Expected, e.Left, itself)
	case e.Instance != nil:
		s.Instances = with(s.Instances, *e.Instance, cluster.Instance.Key)
	case e.Unloaded != "":
		s.Instances = without(s.Instances, e.Unloaded, cluster.Instance.Key)
	case e.CustomCard != nil:
		s.CustomCards = with(s.CustomCards, *e.CustomCard, cluster.CustomCard.Key)
	case e.InstanceLink != nil:
		s.InstanceLinks = with(s.InstanceLinks, *e.InstanceLink, cluster.InstanceLink.Key)
	case e.Alias != nil:
		s.Aliases = with(s.Aliases, *e.Alias, cluster.Alias.Key)
	}
	return s
}

// Missing returns those of the offered records that s lacks, or holds an older version of.
func Missing(s cluster.State, offered []cluster.Record) []cluster.Record {
	var missing []cluster.Record
	for _, record := range offered {
		if held, ok := s.Record(record.ID); !ok || supersedes(record, held) {
			missing = append(missing, record)
		}
	}
	return missing
}

// MissingCards is [Missing] for custom cards.
func MissingCards(s cluster.State, offered []cluster.CustomCard) []cluster.CustomCard {
	return slices.DeleteFunc(slices.Clone(offered), func(card cluster.CustomCard) bool {
		held, ok := s.CustomCard(card.Model)
		return ok && held.Version.Compare(card.Version) >= 0
	})
}

// MissingLinks is [Missing] for instance links.
func MissingLinks(s cluster.State, offered []cluster.InstanceLink) []cluster.InstanceLink {
	return slices.DeleteFunc(slices.Clone(offered), func(link cluster.InstanceLink) bool {
		held, ok := s.InstanceLink(link.ID)
		return ok && held.Version.Compare(link.Version) >= 0
	})
}

// MissingAliases is [Missing] for aliases.
func MissingAliases(s cluster.State, offered []cluster.Alias) []cluster.Alias {
	return slices.DeleteFunc(slices.Clone(offered), func(alias cluster.Alias) bool {
		held, ok := s.Alias(alias.Name)
		return ok && held.Version.Compare(alias.Version) >= 0
	})
}

func supersedes(a, b cluster.Record) bool {
	// A tombstone always wins. A retried command can create one spec in two sessions, the second time with
	// a higher version than the first one's tombstone.
	if deleted := a.Spec == nil; deleted != (b.Spec == nil) {
		return deleted
	}
	return a.Version.Compare(b.Version) > 0
}

// NextVersion returns a version above all that s holds, for its master to write.
func NextVersion(s cluster.State) cluster.Version {
	var highest uint64
	for _, record := range s.Records {
		highest = max(highest, record.Version.Counter)
	}
	return cluster.Version{Counter: highest + 1, Master: s.Session.Master}
}

func itself(id cluster.NodeID) cluster.NodeID { return id }

func search[T any, K cmp.Ordered](sorted []T, id K, key func(T) K) (int, bool) {
	return slices.BinarySearchFunc(sorted, id, func(t T, id K) int { return cmp.Compare(key(t), id) })
}

func with[T any, K cmp.Ordered](sorted []T, item T, key func(T) K) []T {
	i, found := search(sorted, key(item), key)
	rest := sorted[i:]
	if found {
		rest = rest[1:]
	}
	return slices.Concat(sorted[:i], []T{item}, rest)
}

func without[T any, K cmp.Ordered](sorted []T, id K, key func(T) K) []T {
	if i, found := search(sorted, id, key); found {
		return slices.Concat(sorted[:i], sorted[i+1:])
	}
	return sorted
}
