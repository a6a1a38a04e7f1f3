package overview

import (
	"fmt"
	"slices"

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

func (c Cluster) instanceLinkWarnings(view core.View) (all []Warning) {
	for _, i := range c.Instances {
		if problem := view.LinkProblem(i.ID); i.Role != "" && i.State == core.Ready && problem != "" {
			all = append(all, Warning{
				Code: "link_unused", Severity: Degraded,
				Message: fmt.Sprintf("Instance %.8s of %s takes no part in its link: %s.", i.ID, ShortName(i.Model), problem),
				Fix:     "Run it as a pipeline or on one node, and start each of its nodes with --disaggregation.",
			})
		}
	}
	return all
}
