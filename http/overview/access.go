package overview

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"exo/core"
	"exo/core/cluster"
)

// A Member is a node that belongs to the cluster, running or not.
type Member struct {
	ID     cluster.NodeID `json:"id"`
	Name   string         `json:"name"`
	Online bool           `json:"online"`
	Ground core.Ground    `json:"admitted_by"`
	// Keyed members have a cluster key, with which they could rejoin after a removal.
	Keyed bool `json:"keyed"`
}

// Members lists a view's members by name.
func Members(view core.View) []Member {
	members := []Member{}
	for _, m := range view.Admitted {
		online := slices.ContainsFunc(view.Nodes, func(n core.NodeView) bool { return n.Node == m.Node })
		members = append(members, Member{m.Node, view.NodeName(m.Node), online, m.Ground, m.ClusterKey != ""})
	}
	slices.SortStableFunc(members, func(a, b Member) int { return cmp.Compare(a.Name, b.Name) })
	return members
}

// Reason says in words why the node is a member.
func (m Member) Reason() string {
	return map[core.Ground]string{
		core.IsSelf: "this node", core.ByLocality: "shares a computer", core.ByInvitation: "invitation",
		core.ByClusterKey: "cluster key", core.ByOpenness: "--open",
	}[m.Ground]
}

// A Neighbour is a discovered node. Its name and release are self-reported.
type Neighbour struct {
	ID      cluster.NodeID `json:"id"`
	Name    string         `json:"name"`
	Release string         `json:"release"`
	Addr    string         `json:"address"`
}

// A Key describes an API key.
type Key struct {
	Name string       `json:"name"`
	Role cluster.Role `json:"role"`
	// MaxConcurrent is zero if there is no limit.
	MaxConcurrent int `json:"max_concurrent"`
}

// A NewKey is the only reply that contains a key's secret.
type NewKey struct {
	Key
	Secret string `json:"key"`
	// SignInURL opens the dashboard with the key. It is empty if no other computer can reach the node.
	SignInURL string `json:"sign_in_url"`
}

// KeyOf describes a key.
func KeyOf(key cluster.APIKey) Key { return Key{key.Name, key.Role, key.MaxConcurrent} }

// Keys lists a view's API keys by name.
func Keys(view core.View) []Key {
	keys := []Key{}
	for _, key := range view.Keys {
		keys = append(keys, KeyOf(key))
	}
	slices.SortStableFunc(keys, func(a, b Key) int { return cmp.Compare(a.Name, b.Name) })
	return keys
}

// namedNearby bounds the names in one warning.
const namedNearby = 5

func (c Cluster) accessWarnings(view core.View) (all []Warning) {
	var open, nearby []string
	for _, m := range view.Admitted {
		if m.Open {
			open = append(open, c.Name(m.Node))
		}
	}
	if len(open) > 0 {
		all = append(all, Warning{
			Code: "no_key", Severity: Notice,
			Message: fmt.Sprintf("Anyone on the local network can use this cluster and join it, since --open is set on %s.", strings.Join(open, ", ")),
			Fix:     `To close it, restart without --open. Computers then join with "exo invite", and call with keys from "exo api-key create".`,
		})
	}
	for _, n := range c.Nearby[:min(len(c.Nearby), namedNearby)] {
		nearby = append(nearby, n.Name)
	}
	if more := len(c.Nearby) - len(nearby); more > 0 {
		nearby = append(nearby, fmt.Sprintf("and %d more", more))
	}
	if len(nearby) > 0 {
		all = append(all, Warning{
			Code: "nearby", Severity: Notice, Message: fmt.Sprintf("Nearby, but not in this cluster: %s.", strings.Join(nearby, ", ")),
			Fix: `To add a computer of yours, get a code here, and run "exo join CODE" there.`, Command: "exo invite",
		})
	}
	return all
}
