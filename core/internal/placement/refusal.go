package placement

import (
	"fmt"
	"slices"
	"strings"
)

// explain says why no group fits the request.
func (r request) explain(nodes []Node, groups [][]Node) error {
	card, widest := r.card, 0
	for _, group := range groups {
		widest = max(widest, len(group))
	}
	nodes = slices.SortedFunc(slices.Values(nodes), byMemory)
	usable := slices.DeleteFunc(r.sizes(), func(size int) bool { return size > widest })
	switch stages := len(card.Cuts) + 1; {
	case len(nodes) == 0:
		return fmt.Errorf("no node of the cluster can run %s", card.Model)
	case r.Tensor && len(card.Dimensions) == 0:
		return fmt.Errorf("%s has no tensor split: models of type %q cannot be split that way yet", card.Model, card.Family)
	case !r.Tensor && r.minNodes > 1 && stages == 1:
		return fmt.Errorf("%s runs on one node only: models of type %q cannot be split yet", card.Model, card.Family)
	case !r.Tensor && r.minNodes > stages:
		return fmt.Errorf("%s splits into at most %d stages, not %d", card.Model, stages, r.minNodes)
	case r.minNodes > len(nodes):
		return fmt.Errorf("%d nodes were asked for, and the cluster has %d that can run models", r.minNodes, len(nodes))
	case r.minNodes > widest:
		return fmt.Errorf("%d nodes were asked for, and at most %d %s", r.minNodes, widest, r.connected(nodes))
	case len(usable) == 0:
		return indivisible(card, max(r.minNodes, 2))
	}
	return r.shortage(nodes, widest, slices.Max(usable))
}

// connected says what the nodes of a group have in common.
func (r request) connected(nodes []Node) string {
	if gap := missingCable(nodes); r.RDMA && gap != "" {
		return "all reach each other over RDMA: " + gap
	}
	return "all reach each other over IPv4"
}

// shortage explains a want of memory. The request could have had so many ranks, of the widest group's.
func (r request) shortage(nodes []Node, widest, ranks int) error {
	card, draft := r.card, r.draft().Bytes
	need := cost(card, 0, card.Layers) + draft
	var free int64
	var each []string
	for _, node := range nodes {
		each = append(each, fmt.Sprintf("%s on %s", size(node.Free), node.label()))
		free += max(node.Free, 0)
	}
	text := fmt.Sprintf("%s needs %s with its cache", card.Model, size(need))
	if r.Tensor && ranks > 1 {
		text = fmt.Sprintf("%s needs %s on each of %d nodes with its cache", card.Model, size(tensorShard(card, ranks).Bytes), ranks)
		if draft > 0 {
			text += fmt.Sprintf(", %s more on one for its draft", size(draft))
		}
	} else if draft > 0 {
		text += " and its draft"
	}
	text += ", and free memory is " + strings.Join(each, ", ")
	switch {
	case free < need && !r.Tensor:
		return fmt.Errorf("%s: %s short", text, size(need-free))
	case len(card.Cuts) == 0 && !r.Tensor:
		return fmt.Errorf("%s; models of type %q cannot be split yet", text, card.Family)
	case widest < len(nodes):
		return fmt.Errorf("%s; only %d of these nodes %s", text, widest, r.connected(nodes))
	case !r.Tensor:
		return fmt.Errorf("%s; no split into whole layers fits them", text)
	}
	if _, found := card.Obstacle(widest); found {
		return fmt.Errorf("%s; %w", text, indivisible(card, widest))
	}
	return fmt.Errorf("%s; a tensor split gives every node the same share", text)
}

func size(bytes int64) string {
	const mib, gib = 1 << 20, 1 << 30
	if bytes < gib {
		return fmt.Sprintf("%d MiB", (max(bytes, 0)+mib/2)/mib)
	}
	tenths := (bytes*10 + gib/2) / gib
	return fmt.Sprintf("%d.%d GiB", tenths/10, tenths%10)
}
