package cluster

import (
	"errors"
	"fmt"
	"hash/fnv"
	"regexp"
	"slices"

	"exo/core/codec"
)

// Access lists the nodes that belong to a cluster and the API keys that may call it. It is a CRDT: any node
// may add to it, and nodes exchange and merge it directly, so a removal needs no master. Every list is
// sorted.
type Access struct {
	Nodes    []NodeRecord `cbor:"1,keyasint,omitempty"`
	Pairings []Pairing    `cbor:"2,keyasint,omitempty"`
	Keys     []APIKey     `cbor:"3,keyasint,omitempty"`
}

// Node returns the record of the node with the given id.
func (a Access) Node(id NodeID) (NodeRecord, bool) { return find(a.Nodes, id, (*NodeRecord).Key) }

// Digest lets two nodes tell whether they hold the same records.
func (a Access) Digest() uint64 {
	hash := fnv.New64a()
	_, _ = hash.Write(codec.Marshal(a))
	return hash.Sum64()
}

// A NodeRecord describes a node, and says whether it has been removed. A record alone admits nobody.
type NodeRecord struct {
	Node NodeID `cbor:"1,keyasint"`
	// Version rises when the node starts with other settings. It is zero if another node made the record.
	Version uint64 `cbor:"2,keyasint,omitempty"`
	Name    string `cbor:"3,keyasint,omitempty"`
	// ClusterKey is a fingerprint of the node's cluster key, if it has one.
	ClusterKey string `cbor:"4,keyasint,omitempty"`
	// Open says that the node trusts its whole network.
	Open bool `cbor:"5,keyasint,omitempty"`
	// Removed is never undone, whatever the version.
	Removed bool `cbor:"6,keyasint,omitempty"`
}

// Key returns the id that records are sorted by.
func (r NodeRecord) Key() NodeID { return r.Node }

// NodeName returns what users call a node: its host name, and the start of its id if another member, running
// or not, has the same host name.
func NodeName(node NodeID, host string, members []NodeRecord) string {
	switch {
	case host == "":
		return node.Short()
	case slices.ContainsFunc(members, func(r NodeRecord) bool { return r.Name == host && r.Node != node && !r.Removed }):
		return host + "-" + string(node[:min(len(node), 4)])
	}
	return host
}

// A Pairing says that two nodes have let each other in. It counts until either is removed.
type Pairing struct {
	Inviter NodeID `cbor:"1,keyasint"`
	Joiner  NodeID `cbor:"2,keyasint"`
	// Local says that they needed no code, because they share a computer.
	Local bool `cbor:"3,keyasint,omitempty"`
	// Addr is the "host:port" at which the joiner was told to find the inviter, if it was.
	Addr string `cbor:"4,keyasint,omitempty"`
}

// Credentials are what a connection proves about the node at its other end, besides its id.
type Credentials struct {
	// Local nodes are on this computer.
	Local bool
	// ClusterKey says that it has proven this node's cluster key.
	ClusterKey bool
	// Open says that it is on the local network and runs with --open.
	Open bool
}

// A Verdict says whether a node may connect. Its values are sent in the handshake.
type Verdict byte

// The verdicts.
const (
	Stranger Verdict = iota
	Admitted
	Removed
)

// An APIKey lets a caller use every node of a cluster.
type APIKey struct {
	// Hash is the SHA-256 of the secret, in hex. The secret is stored nowhere.
	Hash string `cbor:"1,keyasint"`
	Name string `cbor:"2,keyasint,omitempty"`
	Role Role   `cbor:"3,keyasint,omitempty"`
	// MaxConcurrent, unless it is zero, bounds the key's requests in flight.
	MaxConcurrent int `cbor:"4,keyasint,omitempty"`
	// Issuers are the node that made the key, and those that took it over. The key is valid only
	// while one of them is a member, so a lost laptop cannot make keys that outlast its removal.
	Issuers []NodeID `cbor:"5,keyasint,omitempty"`
	// Revoked is never undone.
	Revoked bool `cbor:"6,keyasint,omitempty"`
}

// Role is what a caller may do.
type Role string

// The roles. Their values appear in the API.
const (
	RoleUse    Role = "use"    // Ask models, and look at the cluster.
	RoleManage Role = "manage" // Everything.
)

// Allows reports whether this role includes the needed one.
func (r Role) Allows(needed Role) bool { return r == RoleManage || r == needed }

// These names identify callers that have no named key. No key may use them.
const (
	LocalCaller      = "local"
	NetworkCaller    = "network"
	ClusterKeyCaller = "cluster"
)

var keyName = regexp.MustCompile(`^[A-Za-z0-9][\w.@-]{0,63}$`)

// Validate says what is wrong with the key, if anything.
func (k APIKey) Validate() error {
	switch {
	case !keyName.MatchString(k.Name):
		return fmt.Errorf("a key's name has 1 to 64 letters, digits and signs of _.@-, and begins with a letter or digit; %.70q does not", k.Name)
	case k.Role != RoleUse && k.Role != RoleManage:
		return fmt.Errorf("a key's role is %q or %q, not %.20q", RoleUse, RoleManage, k.Role)
	case k.MaxConcurrent < 0:
		return fmt.Errorf("a key cannot have a limit of %d requests", k.MaxConcurrent)
	case k.Hash == "":
		return errors.New("the key has no hash")
	}
	return nil
}

// KeyUse is how many requests a node has in flight for a key that has a limit.
type KeyUse struct {
	Hash     string `cbor:"1,keyasint"`
	Requests int    `cbor:"2,keyasint"`
}
