package placement

import (
	"fmt"
	"slices"
	"strings"
)

// explain says why no group fits the request.
func (s *search) explain(groups [][]int) error {
	r, card, nodes, widest := s.Request, s.Card, s.nodes, 0
	for _, group := range groups {
		widest = max(widest, len(group))
	}
	usable := s.tensorSizes()
	for size := r.MinNodes; size <= s.mostStages(); size++ {
		usable = append(usable, size)
	}
	usable = slices.DeleteFunc(usable, func(size int) bool { return size > widest })
	switch stages := len(card.Cuts) + 1; {
	case len(nodes) == 0:
		return fmt.Errorf("no node of the cluster can run %s", card.Model)
	case r.Tensor && len(card.Dimensions) == 0 && card.SupportsTensor:
		return fmt.Errorf("a tensor split of %s cannot be planned from its card alone: that needs its files, or the hub", card.Model)
	case r.Tensor && len(card.Dimensions) == 0:
		return fmt.Errorf("%s has no tensor split: models of type %q cannot be split that way yet", card.Model, card.Family)
	case len(usable) > 0:
		return s.shortage(widest, slices.Max(usable))
	case !r.Tensor && r.MinNodes > 1 && stages == 1:
		return fmt.Errorf("%s runs on one node only: models of type %q cannot be split yet", card.Model, card.Family)
	case !r.Tensor && r.MinNodes > stages:
		return fmt.Errorf("%s splits into at most %d stages, not %d", card.Model, stages, r.MinNodes)
	case r.MinNodes > len(nodes) && card.Kind.Diffusion():
		return fmt.Errorf("%d nodes were asked for, and the cluster has %d with --image-models that can run %s", r.MinNodes, len(nodes), card.Model)
	case r.MinNodes > len(nodes):
		return fmt.Errorf("%d nodes were asked for, and the cluster has %d that can run models", r.MinNodes, len(nodes))
	case r.MinNodes > widest:
		return fmt.Errorf("%d nodes were asked for, and at most %d %s", r.MinNodes, widest, r.connected(nodes))
	}
	return indivisible(card, max(r.MinNodes, 2))
}

// connected describes the connectivity that a group needs, for an error message.
func (r Request) connected(nodes []Node) string {
	if gap := missingCable(nodes); r.RDMA && gap != "" {
		return "all reach each other over RDMA: " + gap
	}
	return "all reach each other over IPv4"
}

// shortage explains a lack of memory. widest is the size of the largest connected group, and ranks the most
// that the request could use.
func (s *search) shortage(widest, ranks int) error {
	r, card, nodes, draft := s.Request, s.Card, s.nodes, s.draft.Bytes
	need := s.stage(0, card.Layers).Bytes + draft
	var free int64
	var each []string
	for rank, node := range nodes {
		each = append(each, fmt.Sprintf("%s on %s", size(node.Free), node.label()))
		if free += max(node.Free, 0); rank > 0 && rank < ranks && !r.Tensor {
			need += min(s.fixed(false), max(node.Free, 0)) // Each further stage has a runner of its own.
		}
	}
	text := fmt.Sprintf("%s needs %s with its cache", card.Model, size(need))
	if r.Tensor && ranks > 1 {
		text = fmt.Sprintf("%s needs %s on each of %d nodes with its cache", card.Model, size(s.tensorShard(ranks).Bytes), ranks)
		if draft > 0 {
			text += fmt.Sprintf(", %s more on one for its draft", size(draft))
		}
	} else if draft > 0 {
		text += " and its draft"
	}
	text += ", and free memory is " + strings.Join(each, ", ")
	switch {
	case ranks == 1 && len(nodes) > 1 && len(card.Cuts) == 0 && !r.Tensor:
		return fmt.Errorf("%s: %s; models of type %q cannot be split yet", text, s.remedy(need-nodes[0].Free), card.Family)
	case free < need && !r.Tensor:
		return fmt.Errorf("%s: %s", text, s.remedy(need-free))
	case widest < len(nodes):
		return fmt.Errorf("%s; only %d of these nodes %s", text, widest, r.connected(nodes))
	case !r.Tensor:
		return fmt.Errorf("%s; a layer takes about %s, and no split into whole layers fits them", text, size(s.before(card.Layers)/int64(card.Layers)))
	}
	if ranks > 1 {
		need = s.tensorShard(ranks).Bytes
	}
	if short := need - nodes[ranks-1].Free; short > 0 {
		text += fmt.Sprintf(": %s is %s short", nodes[ranks-1].label(), size(short))
	}
	if _, found := card.Indivisible(widest); found {
		return fmt.Errorf("%s; %w", text, indivisible(card, widest))
	}
	return fmt.Errorf("%s; a tensor split gives every node the same share", text)
}

// remedy says how much memory is short, and what would fit in what there is.
func (s *search) remedy(short int64) string {
	const leastContext = 512
	text := size(short) + " short"
	if perToken := s.tokenBytes[s.Card.Layers]; perToken > 0 && !s.Card.Kind.Diffusion() {
		if tokens := (int64(s.contextTokens()) - short/perToken - 1) / leastContext * leastContext; tokens > 0 {
			return fmt.Sprintf("%s; a context of about %d tokens would fit, in place of %d", text, tokens, s.contextTokens())
		}
	}
	if short < s.Card.Bytes {
		text += fmt.Sprintf("; weights of about %s would fit, in place of %s", size(s.Card.Bytes-short), size(s.Card.Bytes))
	}
	return text
}

func size(bytes int64) string {
	const mib, gib = 1 << 20, 1 << 30
	if bytes < gib {
		return fmt.Sprintf("%d MiB", (max(bytes, 0)+mib/2)/mib)
	}
	tenths := (bytes*10 + gib/2) / gib
	return fmt.Sprintf("%d.%d GiB", tenths/10, tenths%10)
}
