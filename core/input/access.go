package input

import (
	"exo/core/cluster"
)

// Access asks for a decision on who may join or call. It is answered by exactly one [effect.Answer].
type Access struct {
	ID cluster.CommandID
	Op AccessOp
}

func (Access) input() {}

// An AccessOp is one of the types below.
type AccessOp interface{ accessOp() }

// On the node that invites.
type (
	// Invite opens an invitation, in place of any other. The code is random.
	Invite struct{ Code string }
	// Guess asks whether a node may try a code, and counts the try. The answer has the code to test
	// it against.
	Guess struct{ Node cluster.NodeID }
	// Redeem says that a node which was allowed to guess has proven that it knows Code.
	Redeem struct {
		Node       cluster.NodeID
		Name, Code string
	}
)

// On the node that joins.
type (
	// MayJoin asks whether the node may try a code on an inviter. Without Merge it may not, if it is
	// already in a cluster with other computers.
	MayJoin struct {
		Inviter cluster.NodeID
		Merge   bool
	}
	// Joined says that an inviter at Addr has proven that it knows the code. Peer is the address
	// that the user gave for it, if any. The answer waits a little for the two to be in one session.
	Joined struct {
		Inviter          cluster.NodeID
		Name, Addr, Peer string
	}
)

// On any node.
type (
	// RemoveMember shuts a node out for good.
	RemoveMember struct{ Node cluster.NodeID }
	// AddKey makes a key valid.
	AddKey struct{ Key cluster.APIKey }
	// RevokeKey ends the key with a name.
	RevokeKey struct{ Name string }
	// Acquire counts a request against its key's limit until a Release, unless it is refused.
	Acquire struct{ Hash string }
	// Release undoes an Acquire.
	Release struct{ Hash string }
)

func (Invite) accessOp()       {}
func (Guess) accessOp()        {}
func (Redeem) accessOp()       {}
func (MayJoin) accessOp()      {}
func (Joined) accessOp()       {}
func (RemoveMember) accessOp() {}
func (AddKey) accessOp()       {}
func (RevokeKey) accessOp()    {}
func (Acquire) accessOp()      {}
func (Release) accessOp()      {}
