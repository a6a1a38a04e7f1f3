package overview

import (
	"fmt"
	"slices"
	"strings"

	"exo/core"
	"exo/core/cluster"
)

// An InstanceLink lets its Decode instances use its Prefill instances for remote prefill.
type InstanceLink struct {
	ID      string               `json:"id"`
	Prefill []cluster.InstanceID `json:"prefill"`
	Decode  []cluster.InstanceID `json:"decode"`
}

// Role says which side of the link an instance is on: "prefill", "decode" or neither.
func (l InstanceLink) Role(id cluster.InstanceID) string {
	return role(slices.Contains(l.Prefill, id), slices.Contains(l.Decode, id))
}

func role(prefills, decodes bool) string {
	switch {
	case prefills && decodes:
		return "prefill and decode"
	case prefills:
		return "prefill"
	case decodes:
		return "decode"
	}
	return ""
}

func instanceLinks(state cluster.State) []InstanceLink {
	all := []InstanceLink{}
	for _, link := range state.LiveLinks() {
		all = append(all, InstanceLink{ID: link.ID, Prefill: link.Prefill, Decode: link.Decode})
	}
	return all
}

func (c Cluster) instanceLinkWarnings() (all []Warning) {
	for _, i := range c.Instances {
		if i.Role != "" && i.State == core.Ready && i.LinkProblem != "" {
			all = append(all, Warning{
				Code: "link_unused", Severity: Degraded,
				Message: fmt.Sprintf("Instance %.8s of %s takes no part in its link: %s.", i.ID, ShortName(i.Model), i.LinkProblem),
				Fix:     "Run it as a pipeline or on one node, and start each of its nodes with --disaggregation.",
			})
		}
	}
	for _, link := range c.InstanceLinks {
		if shared := c.SharedNodes(link); shared != "" {
			all = append(all, Warning{
				Code: "link_shares_node", Severity: Degraded,
				Message: fmt.Sprintf("Both ends of link %.8s run on %s, so long prompts still slow the answers there.", link.ID, shared),
				Fix:     "Load one end on other nodes and link that, or remove the link.",
			})
		}
	}
	return all
}

// SharedNodes names the nodes that hold shards of both sides of a link.
func (c Cluster) SharedNodes(link InstanceLink) string {
	var names []string
	for _, n := range c.Nodes {
		holds := func(side []cluster.InstanceID) bool {
			return slices.ContainsFunc(c.Instances, func(i Instance) bool { return slices.Contains(side, i.ID) && i.On(n.ID) })
		}
		if holds(link.Prefill) && holds(link.Decode) {
			names = append(names, n.Name)
		}
	}
	return strings.Join(names, ", ")
}
