// Package overview is the typed summary of a cluster: what runs where, what went wrong, and what to do
// about it. It is the reply of GET /v1/cluster, and what the dashboard and the CLI read.
package overview

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"exo/core"
	"exo/core/cluster"
)

// A Cluster is one node's view of its session. No list in it is null.
type Cluster struct {
	Self cluster.NodeID `json:"self"`
	// Master is empty during an election.
	Master cluster.NodeID `json:"master"`
	Keyed  bool           `json:"keyed"`
	// Members belong to the cluster. Nodes are the members that are connected now.
	Members       []Member       `json:"members"`
	Nearby        []Neighbour    `json:"nearby"`
	Nodes         []Node         `json:"nodes"`
	Links         []Link         `json:"links"`
	Instances     []Instance     `json:"instances"`
	InstanceLinks []InstanceLink `json:"instance_links"`
	Copies        []Copy         `json:"copies"`
	// Warnings are sorted most severe first, and Incidents latest first.
	Warnings  []Warning  `json:"warnings"`
	Incidents []Incident `json:"incidents"`
}

// A PeerProblem is a known node that this one cannot connect to.
type PeerProblem struct {
	Node   cluster.NodeID `json:"nodeId"`
	Addr   string         `json:"address"`
	Reason string         `json:"reason"`
	// Incompatible means that the node answered, but must not link. Otherwise it is unreachable.
	Incompatible bool `json:"-"`
}

// Facts are the inputs of an overview.
type Facts struct {
	View     core.View
	Now      time.Time
	Keyed    bool
	Problems []PeerProblem
	Nearby   []Neighbour
	// SkippedCards says why custom card files on this node have no effect.
	SkippedCards []string
}

// Of builds an overview.
func Of(facts Facts) Cluster {
	view, members := facts.View, facts.View.Members()
	// Sort, so that every node shows the same order.
	slices.SortFunc(members, func(a, b core.NodeView) int {
		return cmp.Or(cmp.Compare(a.Status.Profile.Name, b.Status.Profile.Name), cmp.Compare(a.Node, b.Node))
	})
	c := Cluster{Self: view.Self, Master: view.Nodes[0].Master, Keyed: facts.Keyed}
	c.Members, c.Nearby = Members(view), append([]Neighbour{}, facts.Nearby...)
	c.Nodes, c.Links, c.Copies = nodes(view, members), links(members), copies(members)
	c.Instances, c.InstanceLinks = c.instances(view), instanceLinks(view.State)
	c.Incidents = c.incidents(view, facts.Now)
	c.Warnings = c.warnings(facts, members)
	return c
}

// Name returns what a node is called, or the start of its id if it is not a member.
func (c Cluster) Name(id cluster.NodeID) string {
	if i := slices.IndexFunc(c.Nodes, func(n Node) bool { return n.ID == id }); i >= 0 {
		return c.Nodes[i].Name
	}
	if i := slices.IndexFunc(c.Members, func(m Member) bool { return m.ID == id }); i >= 0 {
		return c.Members[i].Name
	}
	return id.Short()
}

// withNames replaces the short ids by which the core's messages refer to members.
func (c Cluster) withNames(message string) string {
	for _, m := range c.Members {
		message = strings.ReplaceAll(message, "node "+m.ID.Short(), "node "+m.Name)
	}
	return message
}

// ModelsDir returns the first directory that the answering node downloads to, or "" until it has scanned it.
func (c Cluster) ModelsDir() string {
	if i := slices.IndexFunc(c.Nodes, func(n Node) bool { return n.ID == c.Self }); i >= 0 {
		return c.Nodes[i].ModelsDir
	}
	return ""
}
