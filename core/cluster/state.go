package cluster

import (
	"iter"
	"slices"
	"sort"
)

// State is the replicated cluster state: the result of applying a session's log. Every list is sorted by
// id.
type State struct {
	Session SessionID `cbor:"1,keyasint"`
	// Index counts the session's entries that the state includes.
	Index uint64 `cbor:"2,keyasint"`
	// Records outlive sessions, and are merged when two sessions meet.
	Records []Record `cbor:"3,keyasint,omitempty"`
	Members []Member `cbor:"4,keyasint,omitempty"`
	// Expected nodes are probably about to join. They may hold records that the session lacks, so the
	// master answers no command until each has joined or timed out.
	Expected  []NodeID   `cbor:"5,keyasint,omitempty"`
	Instances []Instance `cbor:"6,keyasint,omitempty"`
	// CustomCards and InstanceLinks persist and merge as Records do.
	CustomCards   []CustomCard   `cbor:"7,keyasint,omitempty"`
	InstanceLinks []InstanceLink `cbor:"8,keyasint,omitempty"`
	// Access is stored with the rest, but no entry changes it.
	Access Access `cbor:"9,keyasint,omitzero"`
	// Aliases persist and merge as CustomCards do.
	Aliases []Alias `cbor:"100,keyasint,omitempty"`
}

// Record returns the record with the given id, tombstones included.
func (s State) Record(id InstanceID) (Record, bool) { return find(s.Records, id, (*Record).Key) }

// Member returns the member with the given id.
func (s State) Member(id NodeID) (Member, bool) { return find(s.Members, id, (*Member).Key) }

// Instance returns the instance with the given id.
func (s State) Instance(id InstanceID) (Instance, bool) {
	return find(s.Instances, id, (*Instance).Key)
}

// Spec returns the spec with the given id, be it a user's or one made on demand. It is nil if there
// is none, or it was deleted.
func (s State) Spec(id InstanceID) *InstanceSpec {
	if instance, _ := s.Instance(id); instance.OnDemand != nil {
		return &instance.OnDemand.Spec
	}
	record, _ := s.Record(id)
	return record.Spec
}

// Specs yields users' specs and then on-demand ones, each with its instance. An instance that the master
// has not decided on yet has only its ID.
func (s State) Specs() iter.Seq2[Instance, *InstanceSpec] {
	return func(yield func(Instance, *InstanceSpec) bool) {
		for _, record := range s.Records {
			if record.Spec == nil {
				continue
			}
			instance, _ := s.Instance(record.ID)
			if instance.ID = record.ID; !yield(instance, record.Spec) {
				return
			}
		}
		for _, instance := range s.Instances {
			if instance.OnDemand != nil && !yield(instance, &instance.OnDemand.Spec) {
				return
			}
		}
	}
}

// Reserved returns the shards that hold memory for an instance.
func (s State) Reserved(instance Instance) []Shard {
	switch {
	case instance.Assignment == nil:
		return nil
	case instance.Next == nil:
		return instance.Assignment.Shards
	}
	var kind Kind
	if spec := s.Spec(instance.ID); spec != nil {
		kind = spec.Card.Kind
	}
	return slices.Concat(instance.Assignment.Shards, instance.Incoming(kind))
}

// Deleted reports whether a user has deleted the instance.
func (s State) Deleted(id InstanceID) bool {
	record, ok := s.Record(id)
	return ok && record.Spec == nil
}

// Serves reports whether a spec belongs to this cluster. See [InstanceSpec.HomeNodes].
func (s State) Serves(spec *InstanceSpec) bool {
	return len(spec.HomeNodes) == 0 || slices.ContainsFunc(spec.HomeNodes, func(node NodeID) bool {
		_, member := s.Member(node)
		return member || slices.Contains(s.Expected, node)
	})
}

// A Log is a state and the entries that followed it.
type Log struct {
	Snapshot State
	Entries  []Entry
}

// find searches by index, to spare copying the large items that it passes over.
func find[T any, K ~string](sorted []T, id K, key func(*T) K) (found T, ok bool) {
	i := sort.Search(len(sorted), func(i int) bool { return key(&sorted[i]) >= id })
	if ok = i < len(sorted) && key(&sorted[i]) == id; ok {
		found = sorted[i]
	}
	return found, ok
}

// An Entry is one change to a State. At most one field after Index is set.
type Entry struct {
	Index    uint64    `cbor:"1,keyasint"`
	Record   *Record   `cbor:"2,keyasint,omitempty"`
	Joined   *Member   `cbor:"3,keyasint,omitempty"`
	Expected NodeID    `cbor:"4,keyasint,omitempty"`
	Left     NodeID    `cbor:"5,keyasint,omitempty"`
	Instance *Instance `cbor:"6,keyasint,omitempty"`
	// Unloaded ends an on-demand instance.
	Unloaded     InstanceID    `cbor:"7,keyasint,omitempty"`
	CustomCard   *CustomCard   `cbor:"8,keyasint,omitempty"`
	InstanceLink *InstanceLink `cbor:"9,keyasint,omitempty"`
	Alias        *Alias        `cbor:"100,keyasint,omitempty"`
}
