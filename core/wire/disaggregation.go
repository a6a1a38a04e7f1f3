package wire

import (
	"errors"
	"fmt"
	"slices"
)

// An InstanceLink lets its Decode instances hand long prompts to its Prefill ones. One with neither is
// a tombstone. It can be written again, so of two versions the higher wins.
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
	return find(s.InstanceLinks, id, InstanceLink.Key)
}

// LiveLinks returns the links as far as their instances exist. So deleting one writes no link.
func (s State) LiveLinks() (live []InstanceLink) {
	existing := func(ids []InstanceID) []InstanceID {
		return slices.DeleteFunc(slices.Clone(ids), func(id InstanceID) bool { return s.Wish(id) == nil })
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

// SharesCache says why one model's cache could not be used by the other, if it could not.
func (c Card) SharesCache(other Card) error {
	switch {
	case c.Model != other.Model:
		return fmt.Errorf("%s cannot use a cache of %s", other.Model, c.Model)
	case c.Revision != other.Revision || c.Stamp != other.Stamp:
		return fmt.Errorf("they run different revisions of %s", c.Model)
	case c.Embeds:
		return errors.New("an embedding model has no cache")
	}
	return nil
}

// A Need is a prompt that a runner would have another read. The types from here on cross its pipe.
type Need struct {
	Request RequestID `json:"request"`
	Attempt uint64    `json:"attempt"`
	// Tokens are all of the prompt and the replay. With none, the need is over.
	Tokens []int32 `json:"tokens,omitempty"`
	// From is how many of them its cache holds already.
	From int `json:"start,omitempty"`
	// Slots are, for each rank, its places in the model's list of caches.
	Slots [][]int `json:"slots,omitempty"`
}

// A Delivery says where the cache of a prompt is to go as it is read.
type Delivery struct {
	// Request and Attempt are those of the job that waits for it.
	Request    RequestID   `cbor:"1,keyasint"           json:"request"`
	Attempt    uint64      `cbor:"2,keyasint"           json:"attempt"`
	Generation string      `cbor:"3,keyasint"           json:"generation"`
	From       int         `cbor:"4,keyasint,omitempty" json:"start"`
	Ranks      []Recipient `cbor:"5,keyasint"           json:"ranks"`
}

// A Recipient is one rank of the instance that waits.
type Recipient struct {
	Node  NodeID `cbor:"1,keyasint"           json:"node"`
	Slots []int  `cbor:"2,keyasint,omitempty" json:"slots,omitempty"`
}
