package core

import "exo/core/internal/access"

// An Admission is a node that belongs to the cluster, and why it does.
type Admission = access.Member

// Ground is why a node belongs. Its values appear in the API.
type Ground = access.Ground

// The grounds.
const (
	IsSelf       = access.Self
	ByLocality   = access.Local
	ByInvitation = access.Invitation
	ByClusterKey = access.ClusterKey
	ByOpenness   = access.Open
)

// The limits of an invitation.
const (
	InvitationLife = access.InvitationLife
	MaxGuesses     = access.MaxGuesses
)
