package core

import (
	"fmt"
	"slices"

	"exo/core/cluster"
	"exo/core/internal/dispatch"
)

// LinkProblem says why an instance takes no part in its links as it runs now, or nothing if it does.
func (v View) LinkProblem(id cluster.InstanceID) string {
	instance, _ := v.State.Instance(id)
	if instance.Assignment == nil {
		return ""
	}
	return dispatch.LinkProblem(instance.Assignment, func(m cluster.Member) (cluster.Profile, bool) {
		if i := slices.IndexFunc(v.Nodes, func(n NodeView) bool { return n.Member == m }); i >= 0 {
			return v.Nodes[i].Status.Profile, true
		}
		return cluster.Profile{}, false
	})
}

// PreviewPair returns two assignments of a model that share no node, to be linked. The one that
// decodes chooses first, since it is the one that every request waits for.
func (v View) PreviewPair(card cluster.Card, context int) (prefill, decode cluster.Assignment, err error) {
	place := &cluster.Place{Card: card, MinNodes: 1, Options: cluster.Options{Context: context}}
	on := func(nodes func(NodeView) bool) (cluster.Assignment, error) {
		narrowed := v
		narrowed.Nodes = slices.Clone(v.Nodes)
		for i, node := range narrowed.Nodes {
			narrowed.Nodes[i].Leaving = node.Leaving || !node.Status.Profile.Has(cluster.DisaggregationFeature) || !nodes(node)
		}
		return narrowed.Preview(place, Preference{Fewest: true})
	}
	if decode, err = on(func(NodeView) bool { return true }); err != nil {
		return prefill, decode, fmt.Errorf("on the nodes that run with --disaggregation: %w", err)
	}
	if prefill, err = on(func(n NodeView) bool { return decode.Rank(n.Member) < 0 }); err != nil {
		return prefill, decode, fmt.Errorf("on the nodes that run with --disaggregation and are left for prefill: %w", err)
	}
	return prefill, decode, nil
}
