package cluster

import (
	"errors"
	"fmt"
	"slices"
)

// An InstanceLink sets up disaggregated prefill: its Decode instances send long prompts to its Prefill
// instances. A link with neither is a tombstone. The higher version wins a merge.
type InstanceLink struct {
	ID      string       `cbor:"1,keyasint"`
	Version Version      `cbor:"2,keyasint"`
	By      CommandID    `cbor:"3,keyasint,omitempty"`
	Prefill []InstanceID `cbor:"4,keyasint,omitempty"`
	Decode  []InstanceID `cbor:"5,keyasint,omitempty"`
}

// Key returns the id that links are sorted by.
func (l InstanceLink) Key() string { return l.ID }

// InstanceLink returns the link with the given id, tombstones included.
func (s State) InstanceLink(id string) (InstanceLink, bool) {
	return find(s.InstanceLinks, id, (*InstanceLink).Key)
}

// LiveLinks returns the links without their deleted instances, so deleting an instance need not rewrite any
// link.
func (s State) LiveLinks() (live []InstanceLink) {
	existing := func(ids []InstanceID) []InstanceID {
		return slices.DeleteFunc(slices.Clone(ids), func(id InstanceID) bool { return s.Spec(id) == nil })
	}
	for _, link := range s.InstanceLinks {
		if link.Prefill, link.Decode = existing(link.Prefill), existing(link.Decode); len(link.Prefill) > 0 && len(link.Decode) > 0 {
			live = append(live, link)
		}
	}
	return live
}

// Roles reports whether an instance is on the prefill side of a link, and on the decode side of one.
func (s State) Roles(id InstanceID) (prefills, decodes bool) {
	for _, link := range s.LiveLinks() {
		prefills, decodes = prefills || slices.Contains(link.Prefill, id), decodes || slices.Contains(link.Decode, id)
	}
	return prefills, decodes
}

// SharesCache returns an error if the two instances cannot exchange KV caches.
func (w InstanceSpec) SharesCache(other *InstanceSpec) error {
	err := w.Card.SharesCache(other.Card)
	if err == nil && w.CacheBits() != other.CacheBits() {
		return fmt.Errorf("their KV caches have %d and %d bits", w.CacheBits(), other.CacheBits())
	}
	return err
}

// SharesCache returns an error if the two models cannot exchange KV caches.
func (c Card) SharesCache(other Card) error {
	switch {
	case c.Model != other.Model:
		return fmt.Errorf("%s cannot use a cache of %s", other.Model, c.Model)
	case c.Revision != other.Revision || c.Stamp != other.Stamp:
		return fmt.Errorf("they run different revisions of %s", c.Model)
	case c.Kind == EmbeddingModel:
		return errors.New("an embedding model has no cache")
	}
	return nil
}
