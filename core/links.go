package core

import (
	"fmt"
	"slices"

	"exo/core/cluster"
	"exo/core/internal/dispatch"
)

// LinkProblem returns why an instance cannot currently take part in disaggregated prefill, or else nothing.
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
	}, v.NodeName)
}

// PreviewPair returns two assignments of a model on disjoint nodes, for disaggregated prefill. The decode
// instance chooses first, since every request depends on it. Of the options, only those of the cache apply.
func (v View) PreviewPair(card cluster.Card, options cluster.Options) (prefill, decode cluster.Assignment, err error) {
	place := &cluster.Place{Card: card, MinNodes: 1, Options: cluster.Options{Context: options.Context, KVBits: options.KVBits}}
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
